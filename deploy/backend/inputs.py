"""What a graph is given beside a picture's pixels."""

import numpy as np

from deploy.card import Card, Readout, Role
from deploy.geometry.placement import Placement
from deploy.media.canvas import pixel_type, place
from deploy.media.pictures import Pixels

_NO_READOUT = Readout(tensors=[])


def as_told(placement: Placement, card: Card) -> Placement:
    """What a graph is told of its picture.

    One that would put its boxes in the wrong place, since it knows of no crop or no padding, is
    told that the canvas is the picture. Its boxes are then on the canvas.
    """
    readout = card.readout or _NO_READOUT
    is_misplaced = readout.spans_canvas or placement.is_cropped
    if placement.fills_canvas or readout.expects_centred or not is_misplaced:
        return placement
    return Placement.unscaled(placement.canvas, placement.canvas)


def side_input(role: Role, placements: list[Placement]) -> np.ndarray:
    """One of the inputs through which a detector learns its pictures' sizes."""
    rows: list[tuple[float, ...]]
    match role:
        case "picture_size":
            return np.array([p.picture for p in placements], np.int32)
        case "resized_size":
            rows = [p.resized for p in placements]
        case "scale":
            rows = [p.scale for p in placements]
        case "resized_info":
            rows = [(*p.resized, p.factor) for p in placements]
        case "padded_info":
            rows = [(*p.canvas, p.factor) for p in placements]
        case _:
            rows = [(*p.picture, 1) for p in placements]
    return np.array(rows, np.float32)


def graph_inputs(picture: Pixels, card: Card) -> tuple[dict[str, np.ndarray], Placement]:
    """What the file itself takes, for running it without a predictor."""
    steps = card.preprocess
    assert steps
    canvas = np.zeros((*steps.size, len(steps.mean)), pixel_type(steps))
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
