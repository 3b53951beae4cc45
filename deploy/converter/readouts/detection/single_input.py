"""A detector for those without this package: a picture in, and boxes on its canvas out."""

import numpy as np
import onnx

from deploy.card import Card, Subgraph
from deploy.card.readouts import DetectionReadout
from deploy.converter.graph.serialise import ModelEditor
from deploy.converter.readouts.detection.paddle import ROWS
from deploy.errors import ConfigError
from deploy.geometry.detector_outputs import WIDTH
from deploy.geometry.placement import Placement, side_input


def make_single(model: onnx.ModelProto, card: Card) -> None:
    """It gives `boxes` [1, n, 5] of x1, y1, x2, y2 and score, and `labels` [1, n]."""
    readout, steps = card.readout, card.preprocess
    assert isinstance(readout, DetectionReadout) and steps and steps.size
    if card.ends_before or readout.masks:
        lacks = "masks" if readout.masks else f"no {card.ends_before} inside"
        raise ConfigError(f"--single-input gives finished boxes alone, and this model has {lacks}")
    if not isinstance(card.stages[-1], Subgraph) and readout.tensors[0] == ROWS:
        raise ConfigError("--single-input is not for this layout of outputs. Leave it out.")
    editor, canvas = ModelEditor(model), Placement.unscaled(steps.size, steps.size)
    for name, role in card.inputs.items():
        if role != "pixels":
            editor.fix_input(name, side_input(role, [canvas]))

    label, score, *box = (5, 4, 0, 1, 2, 3) if readout.values == "box_first_rows" else range(WIDTH)
    rows = editor.node("Reshape", readout.tensors[0], np.array([-1, WIDTH]))

    def column(place: int | list[int]) -> str:
        return editor.node("Gather", rows, np.array(place), axis=1)

    # R-CNN marks dummy and empty boxes with class −1 or score 0.
    is_real = editor.node(
        "And",
        editor.node("Greater", column(label), np.array(readout.first_class - 0.5, np.float32)),
        editor.node("Greater", column(score), np.array(0, np.float32)),
    )
    kept = editor.node("NonZero", is_real)
    units = [*steps.size[::-1] * 2, 1] if readout.boxes_in == "fractions" else [1] * 5
    boxes = editor.node(
        "Mul", editor.node("Gather", column([*box, score]), kept), np.array(units, np.float32)
    )
    classes = editor.node("Sub", column(label), np.array(readout.first_class, np.float32))
    editor.set_outputs(
        boxes=(boxes, onnx.TensorProto.FLOAT, [1, "count", 5]),
        labels=(editor.node("Gather", classes, kept), onnx.TensorProto.INT64, [1, "count"]),
    )
