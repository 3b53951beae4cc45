"""Resizing, exact in every convention. Opset 10's own Resize knows only one."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from deploy.converter.graph.builder import Graph, Tensor
from deploy.converter.ops.layout import channels_first, in_layout
from deploy.converter.ops.registry import Sizes, lowers
from deploy.errors import ModelError, unsupported

Positions = NDArray[np.float32]
Scales = Sequence[float | None]
_CUBIC_SHARPNESS = -0.75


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


def _along(values: np.ndarray, x: Tensor, axis: int) -> np.ndarray:
    return values.reshape(-1, *[1] * (x.rank - 1 - axis))


def resize_linear(x: Tensor, size: Sequence[int], convention: str, scales: Scales) -> Tensor:
    """Resize the axes that follow the channels."""
    y, follows_sizes = x, True
    for axis in reversed(range(2, x.rank)):
        side, count = x.side(axis), size[axis - 2]
        at = source_positions(side, count, convention, scales[axis - 2]).clip(0, side - 1)
        by_size = source_positions(side, count, convention, None).clip(0, side - 1)
        follows_sizes &= np.allclose(at, by_size, rtol=1e-6, atol=1e-6)
        if np.array_equal(at, np.arange(side)):
            continue
        low = at.astype(np.int64)
        near, far = (y.take(i, axis) for i in (low, np.minimum(low + 1, side - 1)))
        y = near + (far - near) * _along(at - low, x, axis) if side > 1 else near
    if follows_sizes and x.rank == 4 and x.is_static:
        x.graph.stands_for("resize", [x], y, size=list(size), convention=convention)
    return y


def _resize_cubic(x: Tensor, size: Sequence[int], convention: str, scales: Scales) -> Tensor:
    for axis in (3, 2):
        side, count, a = x.side(axis), size[axis - 2], _CUBIC_SHARPNESS
        at = source_positions(side, count, convention, scales[axis - 2])
        if count == 1 and convention != "align_corners":
            at -= 0.5  # Paddle's ratio is 0 here, and it does not clamp
        taps = np.floor(at) + np.arange(-1, 3)[:, None]
        gap = np.abs(at - taps)
        weights = np.where(
            gap <= 1, ((a + 2) * gap - (a + 3)) * gap**2 + 1, a * (gap - 1) * (gap - 2) ** 2
        )
        parts = [
            x.take(tap.astype(np.int64).clip(0, side - 1), axis) * _along(weight, x, axis)
            for tap, weight in zip(taps, weights, strict=True)
        ]
        x = sum(parts[1:], parts[0])
    return x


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


def _resize_to_computed(x: Tensor, size: Sizes, convention: str) -> Tensor:
    """Linear, where a side depends on the inputs, as the size of a detector's masks does."""
    g = x.graph
    for axis in reversed(range(2, x.rank)):
        wanted = g.vector([size[axis - 2]])
        side, count = x.length(axis).cast("float32"), wanted.cast("float32")
        ratio = (side - 1) / g.Max(count - 1, 1) if convention == "align_corners" else side / count
        if convention == "pytorch_half_pixel":
            ratio = g.Where(count > 1, ratio, 0)
        half = 0.5 * convention.endswith("half_pixel")
        at = (g.range(wanted).cast("float32") + half) * ratio - half
        at = g.Min(g.Relu(at), side - 1)
        low = g.Floor(at)
        near, far = (x.take(i.cast("int64"), axis) for i in (low, g.Min(low + 1, side - 1)))
        x = near + (far - near) * (at - low).unsqueeze(*range(1, x.rank - axis))
    return x


@lowers("linear_interp", "bilinear_interp", "bicubic_interp", "nearest_interp")
def interpolate(
    g: Graph,
    x: Tensor,
    out_size: Sizes | None = None,
    size_list: Sizes | None = None,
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
    axes = 1 if interp_method == "linear" else 2
    if x.rank != axes + 2:
        raise unsupported(f"{interp_method} resizing of a tensor of rank {x.rank}")
    x, is_linear = channels_first(x, data_format), interp_method.endswith("linear")
    factors = [] if size_list else [f for f in scale_tensor or scale or [] if f > 0]
    factors = (factors * 2)[:axes]
    scaled = [int(np.float32(x.side(2 + i)) * np.float32(f)) for i, f in enumerate(factors)]
    asked: Sizes = [*(size_list or out_size or scaled or [out_h, out_w][-axes:])]
    is_centred = interp_method == "bicubic" or (is_linear and align_mode == 0)
    centred = "half_pixel" if axes == 1 else "pytorch_half_pixel"
    convention = centred if is_centred else "asymmetric"
    convention = "align_corners" if align_corners else convention

    size = [side for side in asked if isinstance(side, int)]
    if min(size, default=1) < 1:
        raise ModelError(f"it resizes to {size}, which is not a valid size")
    if len(size) < axes or None in x.shape[2:]:
        if factors or not is_linear:
            raise unsupported(f"{interp_method} resizing by a size that depends on the data")
        return in_layout(_resize_to_computed(x, asked, convention), data_format)
    if size == list(x.shape[2:]):
        return in_layout(x, data_format)

    scales: Scales = [*factors] or [None] * axes
    if interp_method != "nearest":
        resize = resize_linear if is_linear else _resize_cubic
        return in_layout(resize(x, size, convention, scales), data_format)
    picks = [
        source_positions(x.side(2 + i), count, convention, factor) + (0.5 if align_corners else 0)
        for i, (count, factor) in enumerate(zip(size, scales, strict=True))
    ]
    return in_layout(resize_nearest(x, picks), data_format)
