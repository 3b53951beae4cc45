"""A segmenter's class scores, or its finished labels."""

import numpy as np
import onnx

from deploy.card import Card
from deploy.card.readouts import Scores, SegmentationReadout
from deploy.converter.graph.builder import Graph, Tensor
from deploy.converter.graph.serialise import ModelEditor
from deploy.converter.inputs import channels_first
from deploy.converter.readouts.base import (
    SHAPE_ONLY,
    Context,
    Reading,
    ReadoutFinder,
    behind,
    composite,
    is_probability,
    mismatch,
)
from deploy.converter.readouts.stages import whole_network
from deploy.errors import ConfigError, ModelError

# The transposition that brings the classes to each axis.
_RELAYOUT = {1: [0, 3, 1, 2], 3: [0, 2, 3, 1]}


def _read(g: Graph, context: Context, batch: int) -> Reading:
    scores, readout = _class_scores(g, batch)
    if context.recipe and context.recipe.opening:
        if readout.values not in ("independent_logits", "probabilities"):
            raise ModelError("its config is an anomaly detector's, but it gives no map of scores")
        changes = {"values": "anomaly_scores", "opening": context.recipe.opening}
        readout = readout.model_copy(update=changes)
    return whole_network(g, [scores]), readout


def _class_scores(g: Graph, batch: int) -> tuple[Tensor, SegmentationReadout]:
    """The class scores behind a segmenter's first output, from which the runtime picks."""
    output = g.outputs[0]
    if output.rank not in (3, 4) or output.shape[0] not in (batch, None):
        raise mismatch(g, "segmentation")
    argmax = behind(output, SHAPE_ONLY).made_by("ArgMax")
    if argmax and argmax.inputs[0].rank == 4:
        scores, axis = argmax.inputs[0], argmax.inputs[0].axis(argmax.attrs.get("axis", 0))
    elif argmax or not output.is_float:
        return output, SegmentationReadout(tensors=[output.name], values="labels")
    else:
        scores, axis = output, 3 if _has_classes_last(g, output) else 1

    if scores.rank == 3 or scores.shape[axis] == 1:
        values: Scores = "probabilities" if is_probability(g, scores) else "independent_logits"
        return scores, SegmentationReadout(tensors=[scores.name], values=values, classes=2)
    # Neither a softmax nor a transposition changes which class wins.
    while True:
        softmax, node = composite(g, scores, "softmax"), scores.made_by("Transpose")
        if softmax and softmax.attrs["axis"] == axis:
            scores = softmax.inputs[0]
        elif node and node.attrs.get("perm") == _RELAYOUT.get(axis):
            scores, axis = node.inputs[0], node.attrs["perm"][axis]
        else:
            break
    classes = scores.shape[axis]
    return scores, SegmentationReadout(
        tensors=[scores.name], values="logits", classes=classes, class_axis=axis
    )


def _has_classes_last(g: Graph, scores: Tensor) -> bool:
    """Whether [n, a, b, c] has its classes last: a and b then have the picture's proportions."""
    picture = next(x for x in g.inputs if x.rank == 4)
    height_in, width_in = channels_first(picture.shape)[2:]
    if scores.rank != 4:
        return False
    _, a, b, c = scores.shape
    if not (a and b and c):  # the classes are not left open
        return bool(c) and not (a and height_in is None)
    ratio = np.log(width_in / height_in) if height_in and width_in else 0
    return bool(abs(np.log(b / a) - ratio) < abs(np.log(c / b) - ratio))


def _with_background(labels: list[str], readout: SegmentationReadout) -> list[str]:
    """One channel scores the one thing that is named."""
    has_one_channel = readout.classes == 2 and readout.values != "logits"
    return ["background", *labels] if has_one_channel and len(labels) == 1 else labels


def _make_single(model: onnx.ModelProto, card: Card) -> None:
    """It gives `scores` [1, classes, height, width], of which each pixel's highest wins."""
    readout, editor = card.readout, ModelEditor(model)
    assert isinstance(readout, SegmentationReadout)
    if readout.values != "logits":
        raise ConfigError("--single-input needs a segmenter with a score for each class")
    scores = readout.tensors[0]
    if readout.class_axis != 1:
        scores = editor.node("Transpose", scores, perm=_RELAYOUT[1])
    editor.set_outputs(
        scores=(scores, onnx.TensorProto.FLOAT, [1, readout.classes, "height", "width"])
    )


def _for_model_api(model: onnx.ModelProto, card: Card) -> dict[str, object] | None:
    """It reads class scores but no finished labels, and stretches its mask over the picture."""
    readout, (first, *others) = card.readout, model.graph.output
    assert isinstance(readout, SegmentationReadout) and card.preprocess
    sides = [side.dim_value for side in first.type.tensor_type.shape.dim]
    has_scores = readout.values == "logits" and len(sides) == 4 and sides[1] == readout.classes
    if others or not has_scores:
        return None
    return {"model_type": "Segmentation", "resize_type": "standard"}


READER = ReadoutFinder(
    _read,
    gives_a_map=True,
    align_labels=_with_background,
    make_single=_make_single,
    for_model_api=_for_model_api,
)
