"""Resizing, exact in every convention. Opset 10's own Resize knows only one."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deploy.converter.graph.builder import Graph, Tensor
from deploy.converter.graph.sides import quotient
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
    if follows_sizes and x.rank == 4 and x.is_sized:
        x.graph.stands_for("resize", [x], y, size=list(size), convention=convention)
    return y


def _near_weight(gap: Any) -> Any:
    return ((_CUBIC_SHARPNESS + 2) * gap - (_CUBIC_SHARPNESS + 3)) * (gap * gap) + 1


def _far_weight(gap: Any) -> Any:
    return _CUBIC_SHARPNESS * (gap - 1) * ((gap - 2) * (gap - 2))


def _resize_cubic(x: Tensor, size: Sequence[int], convention: str, scales: Scales) -> Tensor:
    for axis in (3, 2):
        side, count = x.side(axis), size[axis - 2]
        at = source_positions(side, count, convention, scales[axis - 2])
        if count == 1 and convention != "align_corners":
            at -= 0.5  # Paddle's ratio is 0 here, and it does not clamp
        taps = np.floor(at) + np.arange(-1, 3)[:, None]
        gap = np.abs(at - taps)
        weights = np.where(gap <= 1, _near_weight(gap), _far_weight(gap))
        parts = [
            x.take(tap.astype(np.int64).clip(0, side - 1), axis) * _along(weight, x, axis)
            for tap, weight in zip(taps, weights, strict=True)
        ]
        x = sum(parts[1:], parts[0])
    return x


def resize_nearest(x: Tensor, picks: Sequence[np.ndarray]) -> Tensor:
    """Take these rows and columns of [n, c, h, w]."""
    sides = [x.side(2), x.side(3)]
    picks = [
        pick.astype(np.int64).clip(0, side - 1) for pick, side in zip(picks, sides, strict=True)
    ]
    factors = [len(pick) // side for pick, side in zip(picks, sides, strict=True)]
    repeats = (np.repeat(np.arange(side), n) for side, n in zip(sides, factors, strict=True))
    if all(map(np.array_equal, picks, repeats)):
        scales = np.array([1, 1, *factors], np.float32)
        return x if factors == [1, 1] else x.graph.Resize(x, scales, mode="nearest")
    return x.take(picks[0], 2).take(picks[1], 3)


def scaled_size(x: Tensor, factors: Sequence[float]) -> Sizes:
    """Of the axes that follow the channels, rounded down."""
    size: Sizes = []
    for axis, factor in enumerate(factors, 2):
        if (side := x.shape[axis]) is not None:
            size.append(int(np.float32(side) * np.float32(factor)))
        elif factor % 1:
            size.append(x.graph.Floor(x.length(axis).cast("float32") * factor).cast("int64"))
        else:
            size.append(x.length(axis) * int(factor))
    return size


def computed_positions(
    side: Tensor, size: Tensor, convention: str, scale: float | Tensor | None, exact: bool = False
) -> Tensor:
    """As `source_positions`, from int64 vectors of one entry. `exact` is to the last bit."""
    g, divide = side.graph, _rounded_quotient if exact else Tensor.__truediv__
    side, count = side.cast("float32"), size.cast("float32")
    if convention == "align_corners":
        ratio = divide(side - 1, g.Max(count - 1, 1))
    else:
        ratio = g.tensor(1 / scale) if scale else divide(side, count)
    if convention == "pytorch_half_pixel":
        ratio = g.Where(count > 1, ratio, 0)
    half = 0.5 * convention.endswith("half_pixel")
    return (g.range(size).cast("float32") + half) * ratio - half


def _rounded_quotient(a: Tensor, b: Tensor) -> Tensor:
    """Of whole numbers. OpenVINO multiplies by 1 / b, which may be off in the last bit.

    That would pick another pixel, so this is long division, whose remainders are exact.
    """
    g, digits = a.graph, []
    for place in (1, 2**-9, 2**-18):
        digits.append(g.Floor(a / b * (1 / place)) * place)
        a = a - digits[-1] * b
    return (digits[0] + digits[1]) + (digits[2] + a / b)


def resize_open(
    x: Tensor, size: Sizes, method: str, convention: str, scales: Scales = (None, None)
) -> Tensor:
    """Where a side is left open, or is computed, as the size of a detector's masks is."""
    g, y = x.graph, x
    if all(x.has_side(2 + i, side) for i, side in enumerate(size)):
        return x
    factors = [quotient([g.as_side(side)], [x.sides[2 + i]]) for i, side in enumerate(size)]
    whole = [factor for factor in factors if isinstance(factor, int)]
    if len(whole) == len(size) and all(s in (None, f) for s, f in zip(scales, whole, strict=False)):
        scales = [None] * len(size)
        # Paddle multiplies by 1 / factor, and falls a pixel short where that is rounded down.
        is_even = all(float(np.float32(1 / factor)) * factor >= 1 for factor in whole)
        if is_even and (method, convention) == ("nearest", "asymmetric"):
            shape = (*x.shape[:2], *(side if isinstance(side, int) else None for side in size))
            return g.Resize(x, np.array([1, 1, *whole], np.float32), mode="nearest", gives=shape)
    wanted = [g.vector([side]) for side in size]
    steps = _scales_unless_idle(x, wanted, scales)

    if method == "nearest":
        rows, columns = (_nearest(x, 2 + i, wanted[i], convention, steps[i]) for i in range(2))
        y = x.take(rows, 2).take(columns, 3)
        if y.is_sized and rows.value is None and columns.value is None:
            g.stands_for("resize_nearest", [x, rows, columns], y)
        return y
    for axis in reversed(range(2, x.rank)):
        side = (x if x.is_sized else y).length(axis)
        at = computed_positions(side, wanted[axis - 2], convention, steps[axis - 2])
        y = (_cubic if method == "bicubic" else _linear)(y, axis, at, side.cast("float32") - 1)
    if method != "bicubic" and x.rank == 4 and y.is_sized:
        _note_linear(x, y, wanted, convention, scales)
    return y


def _scales_unless_idle(
    x: Tensor, size: list[Tensor], scales: Scales
) -> Sequence[float | Tensor | None]:
    """Paddle copies a picture that is too small for its scales to add a pixel."""
    if not all(scale and 1 <= scale < 2 for scale in scales[: len(size)]):
        return scales
    g = x.graph
    growth = sum(count - x.length(axis) for axis, count in enumerate(size, 2))
    return [g.Where(g.tensor(growth) > 0, g.tensor(float(scale or 1)), 1) for scale in scales]


def _nearest(
    x: Tensor, axis: int, size: Tensor, convention: str, scale: float | Tensor | None
) -> Tensor:
    g, side = x.graph, x.length(axis)
    at = computed_positions(side, size, convention, scale, exact=True)
    if convention == "align_corners":
        # Adding a half would be fused with the product before it, and then rounds another way.
        low = g.Floor(at)
        at = low + (~(at < low + 0.5)).cast("float32")
    return g.Min(g.Floor(at), side.cast("float32") - 1).cast("int64")


def _linear(x: Tensor, axis: int, at: Tensor, last: Tensor) -> Tensor:
    g = x.graph
    at = g.Min(g.Relu(at), last)
    low = g.Floor(at)
    near, far = (x.take(i.cast("int64"), axis) for i in (low, g.Min(low + 1, last)))
    return near + (far - near) * (at - low).unsqueeze(*range(1, x.rank - axis))


def _cubic(x: Tensor, axis: int, at: Tensor, last: Tensor) -> Tensor:
    g, steps = x.graph, np.arange(-1, 3)[:, None]
    low = g.Floor(at)
    gaps = g.Abs(at - low - steps)
    weights = g.Concat(
        _far_weight(gaps[:1]), _near_weight(gaps[1:3]), _far_weight(gaps[3:]), axis=0
    )
    read = x.take(g.Min(g.Relu(low + steps), last).cast("int64"), axis)
    return g.ReduceSum(
        read * weights.unsqueeze(*range(2, x.rank - axis + 1)), axes=[axis], keepdims=0
    )


def _note_linear(x: Tensor, y: Tensor, size: list[Tensor], convention: str, scales: Scales) -> None:
    g = x.graph
    if convention == "align_corners" or not any(scale and scale % 1 for scale in scales):
        fixed = [None if side.value is None else side.value.item() for side in size]
        computed = [side for side in size if side.value is None]
        g.stands_for("resize", [x, *computed], y, size=fixed, convention=convention)
    elif all(scale and scale < 1 and not scale * 64 % 1 for scale in scales):
        # OpenVINO rounds the size that other scales give in its own way.
        g.stands_for("resize", [x], y, scales=list(scales), convention=convention)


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
    scales: Scales = [*factors] or [None] * axes
    asked: Sizes = [*(size_list or out_size or scaled_size(x, factors) or [out_h, out_w][-axes:])]
    is_centred = interp_method == "bicubic" or (is_linear and align_mode == 0)
    centred = "half_pixel" if axes == 1 else "pytorch_half_pixel"
    convention = centred if is_centred else "asymmetric"
    convention = "align_corners" if align_corners else convention

    size = [side for side in asked if isinstance(side, int)]
    if min(size, default=1) < 1:
        raise ModelError(f"it resizes to {size}, which is not a valid size")
    if len(size) < axes or None in x.shape[2:]:
        return in_layout(resize_open(x, asked, interp_method, convention, scales), data_format)
    if size == list(x.shape[2:]):
        return in_layout(x, data_format)

    if interp_method != "nearest":
        resize = resize_linear if is_linear else _resize_cubic
        return in_layout(resize(x, size, convention, scales), data_format)
    picks = [
        source_positions(x.side(2 + i), count, convention, factor) + (0.5 if align_corners else 0)
        for i, (count, factor) in enumerate(zip(size, scales, strict=True))
    ]
    return in_layout(resize_nearest(x, picks), data_format)
