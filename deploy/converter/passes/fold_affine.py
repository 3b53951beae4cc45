"""Fold a scale or a shift of each channel into the convolution before it: batch norm, bias."""

import numpy as np

from deploy.converter.graph.builder import Graph, Tensor
from deploy.converter.passes.patterns import Match, constant, one_of, op, tensor

_CONVOLUTION = one_of(
    *(op(kind, tensor("x"), constant("weights"), name="conv") for kind in ("Conv", "ConvTranspose"))
)
PATTERN = one_of(
    op("Mul", _CONVOLUTION, constant("scale")), op("Add", _CONVOLUTION, constant("shift"))
)


def replacement(g: Graph, match: Match) -> Tensor | None:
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
        weights, bias = (
            weights * by_input.reshape(*by_input.shape, *[1] * (rank - 2)),
            bias * values,
        )
    return g.apply(conv.op, [found["x"], weights, bias], conv.attrs)[0]
