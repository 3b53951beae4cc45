"""A top-down pose model's heat maps, one for each joint."""

from deploy.card.readouts import PoseReadout
from deploy.converter.graph.builder import Graph
from deploy.converter.readouts.base import Context, Reading, ReadoutFinder, mismatch
from deploy.converter.readouts.stages import whole_network


def _read(g: Graph, context: Context, batch: int) -> Reading:
    maps = g.outputs[0]
    if not (maps.rank == 4 and maps.is_float and maps.shape[0] == batch):
        raise mismatch(g, "pose")
    return whole_network(g, [maps]), PoseReadout(
        tensors=[maps.name], classes=1, joints=maps.side(1)
    )


READER = ReadoutFinder(_read)
