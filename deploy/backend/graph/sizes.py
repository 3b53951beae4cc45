"""A graph whose picture has an open height or width: fixing those, and the memory of a run."""

import math
from collections import Counter
from typing import NamedTuple

from deploy.backend.graph.editing import model_of
from deploy.backend.openvino_api import ov
from deploy.card import Size


def at_size(graph: ov.Model, size: Size | None, first_axis: int = 1) -> ov.Model:
    """A copy that shares its weights. A RuntimeError says that it cannot take that size."""
    if size is None or (place := open_input(graph)) is None:
        return graph
    shape = list(graph.input(place).partial_shape)
    shape[first_axis : first_axis + 2] = map(ov.Dimension, size)
    (copy := graph.clone()).reshape({place: ov.PartialShape(shape)})
    return copy


def why_not_at(graph: ov.Model, size: Size) -> str:
    """Empty if its shapes fit together at that size."""
    try:
        at_size(graph, size)
    except RuntimeError as error:
        return str(error)
    return ""


def reopened(sized: ov.Model, like: ov.Model) -> ov.Model:
    place = open_input(like)
    (copy := sized.clone()).reshape({place: like.input(place).partial_shape})
    return copy


def small_size(graph: ov.Model, usual: Size) -> Size:
    """For a quick check of its answers."""
    _, *sides, _ = graph.input(open_input(graph)).partial_shape
    rows, columns = (n if x.is_static else 128 for n, x in zip(usual, sides, strict=True))
    return usual if why_not_at(graph, (rows, columns)) else (rows, columns)


def shrunk(graph: ov.Model) -> ov.Model:
    """Its outputs of fixed shape, for a picture with a third of the sides. Few graphs allow it."""
    copy = graph.clone()
    ends = [x.input_value(0) for x in copy.get_results() if x.output(0).partial_shape.is_static]
    batch, *sides, channels = copy.input(0).shape
    part = model_of(ends, copy.get_parameters())
    part.reshape({0: [batch, *(32 * math.ceil(side / 96) for side in sides), channels]})
    return part


def open_input(graph: ov.Model) -> int | None:
    shapes = enumerate(port.partial_shape for port in graph.inputs)
    return next((place for place, x in shapes if x.is_dynamic and x.rank == 4), None)


class MemoryUse(NamedTuple):
    """The bytes of a run's tensors. Attention's grow with the square of the pixels."""

    a_pixel: float
    a_pair_of_pixels: float = 0

    @classmethod
    def of(cls, graph: ov.Model, size: Size) -> "MemoryUse":
        """`size` is one that the graph takes."""
        pixels = math.prod(size)
        small = _peak_bytes(at_size(graph, size)) / pixels
        if (place := open_input(graph)) is None:
            return cls(small)
        _, *sides, _ = graph.input(place).partial_shape
        rows, columns = (n if x.is_static else 3 * n for n, x in zip(size, sides, strict=True))
        try:
            large = _peak_bytes(at_size(graph, (rows, columns))) / (rows * columns)
        except RuntimeError:
            return cls(small)
        growth = max(large - small, 0) / (rows * columns - pixels)
        return cls(small - growth * pixels, growth)

    def at(self, size: Size) -> float:
        return (self.a_pixel + self.a_pair_of_pixels * math.prod(size)) * math.prod(size)


def _peak_bytes(graph: ov.Model) -> int:
    """The most that is alive at once, with the nodes run in order."""
    nodes = [node for node in graph.get_ordered_ops() if node.get_type_name() != "Constant"]
    last_read = {x: place for place, node in enumerate(nodes) for x in node.input_values()}
    freed, alive, peak = Counter[int](), 0, 0
    for place, node in enumerate(nodes):
        for x in node.outputs():
            if x.partial_shape.is_static and node.get_type_name() != "Result":
                alive += (size := math.prod(x.shape) * x.element_type.size)
                freed[last_read.get(x, place)] += size
        peak, alive = max(peak, alive), alive - freed[place]
    return peak
