"""Resizing, exact in every convention. Opset 10's own Resize knows only one."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from deploy.converter.graph import Graph
from deploy.converter.ops.layout import channels_first, in_layout
from deploy.converter.registry import lowers
from deploy.converter.tensor import Tensor
from deploy.errors import ModelError, unsupported

Positions = NDArray[np.float32]


def source_positions(side: int, size: int, convention: str, scale: float | None) -> Positions:
    """Where along one axis each output reads. The conventions carry ONNX's names."""
    outputs = np.arange(size, dtype=np.float32)
    if convention == "align_corners":
        return outputs * np.float32((side - 1) / max(size - 1, 1))
    ratio = np.float32(1 / scale if scale else side / size)
    if convention == "asymmetric":
        return outputs * ratio
    if convention == "pytorch_half_pixel" and size == 1:
        return outputs
    return (outputs + np.float32(0.5)) * ratio - np.float32(0.5)


def resize_linear(
    x: Tensor, size: Sequence[int], convention: str, scales: Sequence[float | None]
) -> Tensor:
    """Resize the last two axes of [n, c, h, w]."""
    y, follows_sizes = x, True
    for axis in (3, 2):
        side, count = x.shape[axis] or 0, size[axis - 2]
        at = source_positions(side, count, convention, scales[axis - 2]).clip(0, side - 1)
        by_size = source_positions(side, count, convention, None).clip(0, side - 1)
        follows_sizes &= np.allclose(at, by_size, rtol=1e-6, atol=1e-6)
        if np.array_equal(at, np.arange(side)):
            continue
        low = at.astype(np.int64)
        weight = (at - low).reshape(-1, *[1] * (3 - axis))
        near = y.take(low, axis)
        y = (
            near + (y.take(np.minimum(low + 1, side - 1), axis) - near) * weight
            if side > 1
            else near
        )
    if follows_sizes:
        x.graph.stands_for("resize", [x], y, size=list(size), convention=convention)
    return y


def resize_nearest(x: Tensor, picks: Sequence[np.ndarray]) -> Tensor:
    """Take these rows and columns of [n, c, h, w]."""
    sides = [side or 0 for side in x.shape[2:]]
    picks = [
        pick.astype(np.int64).clip(0, side - 1) for pick, side in zip(picks, sides, strict=True)
    ]
    factors = [len(pick) // side for pick, side in zip(picks, sides, strict=True)]
    repeats = (np.repeat(np.arange(side), n) for side, n in zip(sides, factors, strict=True))
    if all(map(np.array_equal, picks, repeats)):
        scales = np.array([1, 1, *factors], np.float32)
        return x if factors == [1, 1] else x.graph.Resize(x, scales, mode="nearest")
    return x.take(picks[0], 2).take(picks[1], 3)


@lowers("bilinear_interp", "nearest_interp")
def interpolate(
    g: Graph,
    x: Tensor,
    out_size: list[int] | None = None,
    size_list: list[int] | None = None,
    scale_tensor: list[float] | None = None,
    *,
    interp_method: str,
    out_h: int = -1,
    out_w: int = -1,
    out_d: int = -1,
    scale: list[float] | None = None,
    align_corners: bool = True,
    align_mode: int = 1,
    data_format: str = "NCHW",
) -> Tensor:
    if x.rank != 4:
        raise unsupported(f"resizing a tensor of rank {x.rank}")
    x = channels_first(x, data_format)
    sides = [side or 0 for side in x.shape[2:]]
    factors = [] if size_list else [f for f in scale_tensor or scale or [] if f > 0]
    factors = (factors * 2)[:2]
    scaled = [
        int(np.float32(side) * np.float32(f)) for side, f in zip(sides, factors, strict=False)
    ]
    size = size_list or out_size or scaled or [out_h, out_w]
    if min(size) < 1:
        raise ModelError(f"it resizes to {size}")
    if size == sides:
        return in_layout(x, data_format)

    scales: Sequence[float | None] = [*factors] or [None, None]
    is_centred = interp_method == "bilinear" and align_mode == 0
    convention = "pytorch_half_pixel" if is_centred else "asymmetric"
    convention = "align_corners" if align_corners else convention
    if interp_method == "bilinear":
        return in_layout(resize_linear(x, size, convention, scales), data_format)
    picks = [
        source_positions(side, count, convention, factor) + (0.5 if align_corners else 0)
        for side, count, factor in zip(sides, size, scales, strict=True)
    ]
    return in_layout(resize_nearest(x, picks), data_format)
