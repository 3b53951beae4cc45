"""What a graph is given beside a picture's pixels."""

import numpy as np

from deploy.card import Card, Readout
from deploy.geometry.placement import Placement, side_input
from deploy.media.canvas import canvas_size, pixel_type, place
from deploy.media.pictures.decoding import Pixels

_NO_READOUT = Readout(tensors=[])


def as_told(placement: Placement, card: Card) -> Placement:
    """What a graph is told of its picture.

    One that would put its boxes in the wrong place, since it knows of no crop or no padding, is
    told that the canvas is the picture. Its boxes are then on the canvas.
    """
    readout = card.readout or _NO_READOUT
    is_misplaced = readout.spans_canvas or placement.is_cropped
    is_retold = is_misplaced and not (placement.fills_canvas or readout.expects_centred)
    if is_retold or (card.single_input and len(card.inputs) > 1):
        return Placement.unscaled(placement.canvas, placement.canvas)
    return placement


def graph_inputs(picture: Pixels, card: Card) -> tuple[dict[str, np.ndarray], Placement]:
    """What the file itself takes, for running it without a predictor."""
    steps = card.preprocess
    assert steps
    canvas = np.zeros((*canvas_size(picture, steps), len(steps.mean)), pixel_type(steps))
    placement = place(picture, canvas, steps)
    pixels = ((canvas - np.array(steps.mean)) / steps.std).astype(np.float32)
    pixels = pixels.transpose(2, 0, 1) if steps.layout == "NCHW" else pixels
    inputs = {
        name: np.ascontiguousarray(np.stack([pixels] * card.batch))
        if role == "pixels"
        else side_input(role, [as_told(placement, card)] * card.batch)
        for name, role in card.inputs.items()
    }
    return inputs, placement
