"""An embedding model's vector."""

from deploy.card.readouts import EmbeddingReadout
from deploy.converter.graph.builder import Graph
from deploy.converter.readouts.base import Context, Reading, ReadoutFinder, first_vector
from deploy.converter.readouts.stages import whole_network


def _read(g: Graph, context: Context, batch: int) -> Reading:
    vector = first_vector(g, batch, "embedding", is_flat=False)
    is_raw = context.recipe and context.recipe.unit_length
    return whole_network(g, [vector]), EmbeddingReadout(
        tensors=[vector.name], values="raw_unit_vector" if is_raw else "vector"
    )


READER = ReadoutFinder(_read)
