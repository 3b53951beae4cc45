"""Find a detector's answer, whatever the model is called."""

import onnx

from deploy.card import Card
from deploy.card.readouts import DetectionReadout
from deploy.converter.configs import coco
from deploy.converter.graph.builder import Graph
from deploy.converter.readouts.base import Context, Reading, ReadoutFinder, is_background, mismatch
from deploy.converter.readouts.detection import foreign, paddle
from deploy.converter.readouts.detection.single_input import make_single
from deploy.converter.readouts.stages import cut_detector


def _read(g: Graph, context: Context, batch: int) -> Reading:
    if not paddle.has_nms(g) and len(g.outputs) == 1 and g.outputs[0].shape[:-1] == (batch,):
        raise mismatch(g, "detection")
    recipe = context.recipe
    if recipe and recipe.has_reading_order and (ordered := paddle.read_in_order(g, context, batch)):
        return ordered
    is_stated = recipe and (recipe.outputs or recipe.declared)
    is_undecoded = recipe and recipe.suppression and paddle.has_levels(g)
    if (
        is_stated
        or is_undecoded
        or (context.is_onnx and not paddle.has_paddle_outputs(g, context, batch))
    ):
        return foreign.read(g, context, batch)
    targets, readout = paddle.read(g, context, batch)
    return cut_detector(g, targets), readout


def _for_each_class(labels: list[str], readout: DetectionReadout) -> list[str]:
    if (readout.classes, len(labels)) == coco.COUNTS and readout.boxes_in == "fractions":
        by_id = dict(zip(coco.IDS, labels, strict=True))  # as DETRs number COCO's classes
        return [by_id.get(i, str(i)) for i in range(coco.COUNTS[0])]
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
    _for_each_class,
    is_built_in=True,
    make_single=make_single,
    for_model_api=_for_model_api,
)
