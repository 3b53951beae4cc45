"""A classifier's scores, and whether they are finished."""

import onnx

from deploy.card import Card
from deploy.card.readouts import ClassificationReadout, Scores
from deploy.converter.graph.builder import Graph
from deploy.converter.readouts.base import (
    SHAPE_ONLY,
    Context,
    Reading,
    ReadoutFinder,
    first_vector,
    is_probability,
)
from deploy.converter.readouts.stages import whole_network


def _read(g: Graph, context: Context, batch: int) -> Reading:
    assert context.recipe
    scores = first_vector(g, batch, "classification", is_flat=True)
    classes = None if None in scores.shape[1:] else scores.row_size
    values: Scores = "logits"
    if is_probability(g, scores):
        values = "probabilities"
    elif context.recipe.multi_label or classes == 1:
        values = "independent_logits"
    fallback = context.recipe.fallback_class
    return whole_network(g, [scores]), ClassificationReadout(
        tensors=[scores.name], values=values, classes=classes, fallback_class=fallback
    )


def _for_model_api(model: onnx.ModelProto, card: Card) -> dict[str, object] | None:
    """It takes the first output, and applies a softmax unless the scores add up to 1."""
    readout, (first, *others) = card.readout, model.graph.output
    assert isinstance(readout, ClassificationReadout)
    last = next((x.op_type for x in model.graph.node[::-1] if x.op_type not in SHAPE_ONLY), None)
    is_misread = readout.values == "probabilities" and last != "Softmax"
    if others or is_misread or len(first.type.tensor_type.shape.dim) not in (2, 4):
        return None
    return {"model_type": "Classification", "multilabel": readout.values == "independent_logits"}


READER = ReadoutFinder(_read, for_model_api=_for_model_api)
