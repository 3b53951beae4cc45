"""Normalising layers."""

from collections.abc import Sequence

import numpy as np

from deploy.converter.graph import compose
from deploy.converter.graph.builder import Graph, Tensor
from deploy.converter.ops.layout import channels_first, in_layout
from deploy.converter.ops.reduction import reduce
from deploy.converter.ops.registry import lowers
from deploy.errors import ModelError


def _affine(x: Tensor, scale: Tensor | None, bias: Tensor | None, layout: str = "NCHW") -> Tensor:
    """Scale and shift each channel. A later pass folds this into the convolution before it."""
    shape = [-1] + [1] * (0 if layout.endswith("C") else x.rank - 2)
    x = x if scale is None else x * scale.reshape(*shape)
    return x if bias is None else x + bias.reshape(*shape)


def standardise(x: Tensor, axes: Sequence[int], epsilon: float) -> tuple[Tensor, Tensor, Tensor]:
    """The result, the mean and the deviation."""
    mean = reduce("ReduceMean", x, axes, True)
    centred = x - mean
    deviation = x.graph.Sqrt(reduce("ReduceMean", x.graph.Pow(centred, 2), axes, True) + epsilon)
    return centred / deviation, mean, deviation


@lowers("affine_channel")
def affine_channel(
    g: Graph,
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    *,
    data_format: str = "",
    data_layout: str = "",
) -> Tensor:
    return _affine(x, scale, bias, data_format or data_layout)


@lowers("batch_norm")
def batch_norm(
    g: Graph,
    x: Tensor,
    mean: Tensor,
    variance: Tensor,
    scale: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    epsilon: float = 1e-5,
    data_format: str = "NCHW",
    is_test: bool = True,
    use_global_stats: bool = False,
    trainable_statistics: bool = False,
) -> Tensor:
    if not (use_global_stats or (is_test and not trainable_statistics)):
        raise ModelError("it uses each batch's own statistics. Call eval() before exporting.")
    factor = (scale or 1.0) / g.Sqrt(variance + epsilon)
    return _affine(x, factor, (bias or 0.0) - mean * factor, data_format)


@lowers("group_norm")
def group_norm(
    g: Graph,
    x: Tensor,
    scale: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    groups: int,
    epsilon: float = 1e-5,
    data_format: str = "NCHW",
) -> Tensor:
    channel_axis = -1 if data_format.endswith("C") else 1
    x = x.move(channel_axis, 1)
    sides = compose.sides_of(x)
    grouped = x.reshape(sides[0], groups, -1 if None in x.shape[1:] else x.row_size // groups)
    normal = g.InstanceNormalization(grouped, np.ones(groups), np.zeros(groups), epsilon=epsilon)
    return _affine(normal.reshape(*sides), scale, bias).move(1, channel_axis)


@lowers("instance_norm")
def instance_norm(
    g: Graph,
    x: Tensor,
    scale: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    epsilon: float = 1e-5,
) -> Tensor:
    channels = x.side(1) if scale is None else scale.size
    return group_norm(g, x, scale, bias, groups=channels, epsilon=epsilon)


@lowers("layer_norm")
def layer_norm(
    g: Graph,
    x: Tensor,
    scale: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    epsilon: float = 1e-5,
    begin_norm_axis: int = 1,
) -> Tensor:
    first = x.axis(begin_norm_axis)
    y, _, _ = standardise(x, range(first, x.rank), epsilon)
    sides = compose.sides_of(x)[first:]
    y = y if scale is None else y * scale.reshape(*sides)
    return y if bias is None else y + bias.reshape(*sides)


@lowers("norm")
def norm(g: Graph, x: Tensor, *, axis: int = 1, epsilon: float = 1e-10) -> Tensor:
    return x / g.Sqrt(reduce("ReduceSum", x * x, [axis], True) + epsilon)


@lowers("lrn")
def lrn(
    g: Graph, x: Tensor, *, n: int, k: float, alpha: float, beta: float, data_format: str = "NCHW"
) -> Tensor:
    x = channels_first(x, data_format)
    x.side(1)  # refuses open channels, for which OpenVINO gives an empty tensor
    return in_layout(g.LRN(x, size=n, bias=k, alpha=alpha * n, beta=beta), data_format)
