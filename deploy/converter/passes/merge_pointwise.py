"""Merge a 1×1 convolution into a convolution directly before it, where that is less work."""

import numpy as np

from deploy.converter.graph.builder import Graph, Node, Tensor
from deploy.converter.passes.patterns import Match, constant, op, tensor

PATTERN = op("Conv", op("Conv", tensor("x"), constant(), name="first"), constant(), name="second")


def replacement(g: Graph, match: Match) -> Tensor | None:
    first, second = match.node("first"), match.node("second")
    if any(x.value is None for node in (first, second) for x in node.inputs[1:]):
        return None
    inner, outer = first.inputs[1].constant, second.inputs[1].constant
    is_pointwise = set(outer.shape[2:]) == {1} == set(second.attrs.get("strides", [1]))
    is_dense = all(node.attrs.get("group", 1) == 1 for node in (first, second))
    is_cheaper = len(outer) * inner[0].size < inner.size + outer.size
    if not (is_pointwise and is_dense and is_cheaper) or any(second.attrs.get("pads", [])):
        return None
    mix = outer.reshape(len(outer), -1).astype(np.float64)
    weights, bias = np.tensordot(mix, inner, 1), mix @ _bias(first) + _bias(second)
    return g.Conv(match.tensors["x"], weights, bias, **first.attrs)


def _bias(conv: Node) -> np.ndarray:
    return conv.inputs[2].constant if len(conv.inputs) > 2 else np.zeros(conv.inputs[1].dims[0])
