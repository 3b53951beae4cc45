"""Find a detector's answer, whatever the model is called."""

import onnx

from deploy.card import Card
from deploy.card.readouts import DetectionReadout
from deploy.converter.graph.builder import Graph
from deploy.converter.readouts.base import Context, Reading, ReadoutFinder, is_background, mismatch
from deploy.converter.readouts.detection import foreign, paddle
from deploy.converter.readouts.detection.single_input import make_single
from deploy.converter.readouts.stages import cut_detector


def _read(g: Graph, context: Context, batch: int) -> Reading:
    if not paddle.has_nms(g) and len(g.outputs) == 1 and g.outputs[0].shape[:-1] == (batch,):
        raise mismatch(g, "detection")
    is_stated = context.recipe and context.recipe.outputs
    if is_stated or (context.is_onnx and not paddle.has_paddle_outputs(g, context, batch)):
        return foreign.read(g, context, batch)
    targets, readout = paddle.read(g, context, batch)
    return cut_detector(g, targets), readout


def _without_background(labels: list[str], readout: DetectionReadout) -> list[str]:
    spare = len(labels) - (readout.classes or 0)
    if spare > 0 and readout.first_class:
        return labels[1:] if spare == 1 or is_background(labels[0]) else labels
    if spare == 1 and (readout.background_is_last or is_background(labels[-1])):
        return labels[:-1]
    return labels


def _suits(g: Graph, context: Context) -> bool:
    has_labels = context.labels or (context.recipe and context.recipe.labels)
    return bool(has_labels) and any(x.rank == 3 for x in g.outputs)


def _for_model_api(model: onnx.ModelProto, card: Card) -> dict[str, object] | None:
    if not (card.single_input and card.readout):
        return None
    least = card.readout.threshold
    return {"model_type": "SSD", "confidence_threshold": 0.5 if least is None else least}


READER = ReadoutFinder(
    _read,
    paddle.has_nms,
    _suits,
    _without_background,
    is_built_in=True,
    make_single=make_single,
    for_model_api=_for_model_api,
)
