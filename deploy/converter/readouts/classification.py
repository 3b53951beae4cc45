"""A classifier's scores, and whether they are finished."""

from deploy.card.readouts import ClassificationReadout, Scores
from deploy.converter.context import Context
from deploy.converter.graph import Graph
from deploy.converter.readouts.base import Reader, Reading, first_vector, is_probability
from deploy.converter.stages import whole_network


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


READER = Reader(_read)
