"""A network's layers: dropout, quantisation, activations, normalisation and sampling."""

from typing import Any

import numpy as np

from deploy.converter.graph import compose
from deploy.converter.graph.builder import Graph, Tensor
from deploy.converter.onnx.adapters.registry import adapts
from deploy.converter.ops import LOWERINGS, activation, normalisation
from deploy.converter.ops.sampling import grid_sample
from deploy.errors import unsupported


@adapts("Dropout")
def dropout(
    g: Graph, x: Tensor, ratio: Any = None, training_mode: int = 0
) -> tuple[Tensor, Tensor]:
    if training_mode:
        raise unsupported("training mode")
    return x, compose.expand(g.tensor(True), compose.sides_of(x))


@adapts("QuantizeLinear")
def quantize_linear(
    g: Graph,
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    axis: int = 1,
    saturate: int = 1,
) -> Tensor:
    if scale.size > 1:
        raise unsupported("a scale for each channel")
    return g.QuantizeLinear(x, scale.reshape(), np.uint8(0) if zero is None else zero.reshape())


@adapts("DequantizeLinear")
def dequantize_linear(
    g: Graph, x: Tensor, scale: Tensor, zero: Tensor | None = None, *, axis: int = 1
) -> Tensor:
    zero = zero or g.tensor(np.zeros(scale.dims), x.dtype)
    if scale.size == 1:
        return g.DequantizeLinear(x, scale.reshape(), zero.reshape())
    channels = [-1] + [1] * (x.rank - 1 - x.axis(axis))
    return (x.cast("float32") - zero.cast("float32").reshape(*channels)) * scale.reshape(*channels)


@adapts("PRelu")
def prelu(g: Graph, x: Tensor, slope: Tensor) -> Tensor:
    return activation.leaky(x, slope)


@adapts("Gelu")
def gelu(g: Graph, x: Tensor, *, approximate: str = "none") -> Tensor:
    return activation.gelu(g, x, approximate=approximate == "tanh")


@adapts("BatchNormalization")
def batch_normalization(
    g: Graph,
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float = 1e-5,
    spatial: bool = True,
) -> Tensor:
    if not spatial:
        raise unsupported("spatial=0")
    return normalisation.batch_norm(g, x, mean, variance, scale, bias, epsilon=epsilon)


@adapts("LayerNormalization")
def layer_normalization(
    g: Graph,
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> tuple[Tensor, Tensor, Tensor]:
    y, mean, deviation = normalisation.standardise(x, range(x.axis(axis), x.rank), epsilon)
    return y * scale + (bias or 0), mean, 1 / deviation


@adapts("GroupNormalization", since=21)
def group_normalization(
    g: Graph,
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Tensor:
    return normalisation.group_norm(g, x, scale, bias, groups=num_groups, epsilon=epsilon)


@adapts("LpNormalization")
def lp_normalization(g: Graph, x: Tensor, *, axis: int = -1, p: int = 2) -> Tensor:
    # The least length keeps a zero vector zero.
    length = LOWERINGS["p_norm"](g, x, porder=p, axis=axis, keepdim=True)
    return x / g.Max(length, 2e-19)


@adapts("GridSample")
def sample(
    g: Graph,
    x: Tensor,
    grid: Tensor,
    *,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool = False,
) -> Tensor:
    mode = "bilinear" if mode == "linear" else mode
    return grid_sample(
        g, x, grid, mode=mode, padding_mode=padding_mode, align_corners=align_corners
    )
