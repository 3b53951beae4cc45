"""Fold what follows a convolution into its weights."""

import numpy as np

from deploy.converter.graph.builder import Graph, Node, Tensor
from deploy.converter.passes.patterns import (
    PatternMatch,
    constant,
    one_of,
    op,
    replaces,
    tensor,
)

_CONVOLUTION = one_of(
    *(op(kind, tensor("x"), constant("weights"), name="conv") for kind in ("Conv", "ConvTranspose"))
)
_AFFINE = one_of(
    op("Mul", _CONVOLUTION, constant("scale")), op("Add", _CONVOLUTION, constant("shift"))
)
_TWO_CONVOLUTIONS = op(
    "Conv", op("Conv", tensor("x"), constant(), name="first"), constant(), name="second"
)


@replaces(_AFFINE)
def fold_affine(g: Graph, match: PatternMatch) -> Tensor | None:
    """Fold a scale or a shift of each channel, such as a batch norm or a bias, into the weights."""
    conv, found = match.node("conv"), match.tensors
    rank, channels = conv.outputs[0].rank, conv.outputs[0].shape[1] or 0
    operand = found.get("scale") or found["shift"]
    shape = (1,) * (rank - operand.rank) + operand.dims
    if (
        len(shape) != rank
        or operand.size != shape[1]
        or any(x.value is None for x in conv.inputs[1:])
    ):
        return None

    values = np.broadcast_to(operand.constant.ravel(), channels)
    weights = found["weights"].constant
    bias = conv.inputs[2].constant if len(conv.inputs) > 2 else np.zeros(channels, np.float32)
    if "shift" in found:
        bias = bias + values
    elif conv.op == "Conv":
        weights, bias = weights * values.reshape(-1, *[1] * (rank - 1)), bias * values
    else:  # [inputs, outputs of a group, …]
        groups = conv.attrs.get("group", 1)
        by_input = np.repeat(values.reshape(groups, -1), len(weights) // groups, axis=0)
        weights = weights * by_input.reshape(*by_input.shape, *[1] * (rank - 2))
        bias = bias * values
    return g.apply(conv.op, [found["x"], weights, bias], conv.attrs)[0]


@replaces(_TWO_CONVOLUTIONS)
def merge_pointwise(g: Graph, match: PatternMatch) -> Tensor | None:
    """Merge a 1×1 convolution into the one directly before it, where that is less work."""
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
