"""A text detector's map, with the probability that each pixel is text."""

from deploy.card.readouts import TextDetectionReadout
from deploy.converter.graph.builder import Graph
from deploy.converter.readouts.base import Context, Reading, ReadoutFinder, is_probability, mismatch
from deploy.converter.readouts.stages import whole_network


def _read(g: Graph, context: Context, batch: int) -> Reading:
    assert context.recipe
    scores = g.outputs[0]
    if not (scores.rank == 4 and scores.shape[1] == 1 and is_probability(g, scores)):
        raise mismatch(g, "text_detection")
    readout = TextDetectionReadout(tensors=[scores.name], classes=1, **context.recipe.tracing)
    return whole_network(g, [scores]), readout


READER = ReadoutFinder(_read, gives_a_map=True)
