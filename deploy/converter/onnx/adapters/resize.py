"""Resizing, by scales or to a size, either of which may be computed from shapes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from deploy.converter.graph import compose
from deploy.converter.graph.builder import Graph, Tensor
from deploy.converter.graph.sides import quotient
from deploy.converter.onnx.adapters.registry import adapts
from deploy.converter.ops.registry import Sizes
from deploy.converter.ops.resize import (
    Scales,
    computed_positions,
    resize_linear,
    resize_nearest,
    resize_open,
    scaled_size,
    source_positions,
)
from deploy.errors import unsupported

# Each rounds in one direction, after a shift.
_NEAREST_MODES: dict[str, tuple[Callable[[Any], Any], float]] = {
    "floor": (np.floor, 0),
    "ceil": (np.ceil, 0),
    "round_prefer_floor": (np.ceil, -0.5),
    "round_prefer_ceil": (np.floor, 0.5),
}
_COORDINATE_MODES = ("half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners")


@adapts("Upsample", "Resize")
def resize_before_11(g: Graph, x: Tensor, scales: Tensor, *, mode: str = "nearest") -> Tensor:
    return resize(
        g,
        x,
        None,
        scales,
        mode=mode,
        coordinate_transformation_mode="asymmetric",
        nearest_mode="floor",
    )


@adapts("Resize", since=11)
def resize(
    g: Graph,
    x: Tensor,
    roi: Any = None,
    scales: Tensor | None = None,
    sizes: Sizes | None = None,
    *,
    mode: str = "nearest",
    coordinate_transformation_mode: str = "half_pixel",
    nearest_mode: str = "round_prefer_floor",
    keep_aspect_ratio_policy: str = "stretch",
    cubic_coeff_a: float = -0.75,
    axes: list[int] | None = None,
) -> Tensor:
    convention = coordinate_transformation_mode
    if mode not in ("nearest", "linear") or convention not in _COORDINATE_MODES:
        raise unsupported(f"{mode} resizing by {convention}")
    if keep_aspect_ratio_policy != "stretch":
        raise unsupported(f"resizing by the policy {keep_aspect_ratio_policy}")
    if x.rank not in ((3, 4) if mode == "linear" else (4,)):
        raise unsupported(f"{mode} resizing of a tensor of rank {x.rank}")
    target = compose.sides_of(x)
    factors: list[float | None] = [None] * x.rank
    resized = [x.axis(axis) for axis in axes or range(x.rank)]
    for i, axis in enumerate(resized):
        if sizes:
            target[axis] = sizes[i]
        elif scales and scales.size:
            target[axis], factors[axis] = _scaled(x, axis, scales, i)
    if not all(map(x.has_side, (0, 1), target)):
        raise unsupported("resizing the batch or the channels")

    size = [side for side in target[2:] if isinstance(side, int)]
    if size != target[2:] or None in x.shape[2:]:
        if mode == "linear":
            return resize_open(x, target[2:], mode, convention, factors[2:])
        return _nearest_open(x, target[2:], convention, nearest_mode, factors[2:])
    if mode == "linear":
        return resize_linear(x, size, convention, factors[2:])
    rounded, shift = _NEAREST_MODES[nearest_mode]
    along = (source_positions(x.side(2 + i), size[i], convention, factors[2 + i]) for i in (0, 1))
    return resize_nearest(x, [rounded(at + shift) for at in along])


def _scaled(x: Tensor, axis: int, scales: Tensor, place: int) -> tuple[int | Tensor, float | None]:
    """The side that one of the scales gives, and that scale if it is a constant."""
    while scales.value is None and (joined := scales.made_by("Concat")):
        for scales in joined.inputs:
            if place < scales.size:
                break
            place -= scales.size
    if scales.value is not None:
        scale = float(scales.value[place])
        if axis < 2:
            return x.length(axis) * int(scale), scale
        return scaled_size(x, [scale] * (x.rank - 2))[axis - 2], scale
    # Before opset 11 an exporter could only ask for a size as that size over the input's.
    if divided := scales.made_by("Div"):
        wanted, own = (_whole_entry(each, place) for each in divided.inputs)
        if wanted is not None and own is not None and x.has_side(axis, own):
            return wanted, None
    raise unsupported("a computed scale that is not a size divided by the input's")


def _whole_entry(numbers: Tensor, place: int) -> int | Tensor | None:
    source = cast.inputs[0] if (cast := numbers.made_by("Cast")) else numbers
    if source.is_float and (source.value is None or (source.value % 1).any()):
        return None
    return source.entries()[place % source.size]


def _nearest_open(x: Tensor, size: Sizes, convention: str, rounding: str, scales: Scales) -> Tensor:
    g = x.graph
    multiples = (quotient([g.as_side(size[i])], [x.sides[2 + i]]) for i in range(2))
    is_even = all(isinstance(n, int) for n in multiples) and not any((s or 0) % 1 for s in scales)
    repeats = is_even and convention.endswith("half_pixel") and rounding.startswith("round")
    if repeats or (convention, rounding) == ("asymmetric", "floor"):
        return resize_open(x, size, "nearest", "asymmetric", scales)
    rows, columns = (
        _picks(x.length(2 + i), g.vector([size[i]]), convention, rounding, scales[i])
        for i in range(2)
    )
    y = x.take(rows, 2).take(columns, 3)
    if y.is_sized and rows.value is None and columns.value is None:
        g.stands_for("resize_nearest", [x, rows, columns], y)
    return y


def _picks(side: Tensor, size: Tensor, convention: str, mode: str, scale: float | None) -> Tensor:
    """Positions count half pixels, and are rounded before anything is added to them.

    A runtime may fuse a sum with the product before it, which would break ties another way.
    """
    g, (rounded, shift) = side.graph, _NEAREST_MODES[mode]
    if convention.endswith("half_pixel"):
        halves = computed_positions(side * 2, size * 2, "asymmetric", scale, exact=True)
        halves, shift = halves.take(g.range(size) * 2 + 1), shift - 0.5
    else:
        halves = computed_positions(side, size, convention, scale, exact=True) * 2
    to_whole = g.Floor if rounded is np.floor else g.Ceil
    at = to_whole(to_whole(halves) * 0.5 + shift)
    last = side - 1
    if convention == "pytorch_half_pixel":
        last = compose.where(size > 1, last, 0)
    return g.Min(g.Relu(at), last.cast("float32")).cast("int64")
