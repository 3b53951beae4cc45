"""All of a graph's outputs, as they are."""

from deploy.card import Readout
from deploy.converter.graph.builder import Graph
from deploy.converter.readouts.base import Context, Reading, ReadoutFinder
from deploy.converter.readouts.stages import cut_if_possible, whole_network


def _read(g: Graph, context: Context, batch: int) -> Reading:
    g.composites = [part for part in g.composites if part.op != "nms"]  # ours would reorder rows
    cut = whole_network if all(x.is_sized for x in g.outputs) else cut_if_possible
    return cut(g, g.outputs), Readout(tensors=[x.name for x in g.outputs])


READER = ReadoutFinder(_read, suits=lambda g, context: True, takes_any_graph=True)
