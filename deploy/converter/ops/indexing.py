"""Slices and gathers."""

from typing import Any

import numpy as np

from deploy import limits
from deploy.converter.graph import compose
from deploy.converter.graph.builder import END, Graph, Tensor
from deploy.converter.ops.registry import Sizes, lowers
from deploy.converter.ops.shapes import broadcast_tensors
from deploy.errors import ModelError, unsupported


@lowers("slice")
def slice_(
    g: Graph,
    x: Any,
    starts: Sizes,
    ends: Sizes,
    *,
    axes: list[int],
    decrease_axis: list[int] | None = None,
) -> Any:
    if isinstance(x, list):  # a tensor array
        first, last = starts[0], ends[0]
        if isinstance(first, Tensor) or isinstance(last, Tensor):
            raise unsupported("a computed position in a tensor array")
        return x[first] if decrease_axis else x[first:last]
    # Older programs spell x[-1] as x[-1:0].
    ends = [
        END if (start, end) == (-1, 0) and axis in (decrease_axis or []) else end
        for axis, start, end in zip(axes, starts, ends, strict=True)
    ]
    return strided_slice(
        g, x, starts, ends, [1] * len(axes), axes=axes, decrease_axis=decrease_axis
    )


@lowers("strided_slice")
def strided_slice(
    g: Graph,
    x: Tensor,
    starts: Sizes,
    ends: Sizes,
    strides: list[int],
    *,
    axes: list[int],
    decrease_axis: list[int] | None = None,
) -> Tensor:
    for axis, start, end, stride in zip(axes, starts, ends, strides, strict=True):
        x = x.slice(axis, start, end, stride)
    return x.squeeze(*decrease_axis or [])


@lowers("crop")
def crop(g: Graph, x: Tensor, shape: Sizes, offsets: Sizes | None = None) -> Tensor:
    for axis, (side, start) in enumerate(zip(shape, offsets or [0] * x.rank, strict=True)):
        if isinstance(side, Tensor):
            x = x.slice(axis, start, compose.where(side < 0, x.length(axis), side + start))
        else:
            x = x.slice(axis, start, END if side < 0 else start + side)
    return x


@lowers("flip")
def flip(g: Graph, x: Tensor, *, axis: list[int]) -> Tensor:
    for one in axis:
        x = x.slice(one, -1, -END, -1)
    return x


@lowers("gather", "index_select")
def gather(g: Graph, x: Tensor, index: Tensor, axis: int = 0) -> Tensor:
    return x.take(index.reshape(-1) if index.rank > 1 else index, axis)


@lowers("roll")
def roll(g: Graph, x: Tensor, shifts: Sizes, *, axis: list[int] | None = None) -> Tensor:
    y = x if axis else x.reshape(-1)
    for shift, one in zip(shifts, axis or [0], strict=True):
        side = y.shape[y.axis(one)]
        if side is None or isinstance(shift, Tensor):
            y = y.take(g.Mod(g.positions(y, one) - shift, y.length(one)), one)
        elif cut := -shift % side:
            y = g.concat([y.slice(one, cut, END), y.slice(one, 0, cut)], y.axis(one))
    return y if axis else y.reshape(*compose.sides_of(x))


@lowers("repeat_interleave", "repeat_interleave_with_tensor_index")
def repeat_interleave(
    g: Graph, x: Tensor, repeats: list[int], *, axis: int = 0, output_size: int = -1
) -> Tensor:
    # A count for each entry also says how many entries there are.
    side = x.shape[x.axis(axis)] if len(repeats) == 1 else len(repeats)
    if side is None:
        return x.take(compose.expand(g.positions(x, axis).unsqueeze(1), repeats).reshape(-1), axis)
    if x.shape[axis] not in (None, side):
        raise ModelError(f"it has {side} counts for an axis of {x.shape[axis]}")
    limits.check_tensor_size([side, max(repeats)], limits.FOLDED_ELEMENTS)
    return x.take(np.arange(side).repeat(repeats), axis)


def _past_diagonal(x: Tensor) -> Tensor:
    return x.graph.positions(x, -1) - x.graph.positions(x, -2).unsqueeze(1)


@lowers("tril")
def tril(g: Graph, x: Tensor, *, diagonal: int = 0, lower: bool = True) -> Tensor:
    """Older programs have this one for both triangles."""
    is_kept = _past_diagonal(x) < diagonal + 1 if lower else _past_diagonal(x) > diagonal - 1
    return compose.where(is_kept, x, g.tensor(0, x.dtype))


@lowers("triu")
def triu(g: Graph, x: Tensor, *, diagonal: int = 0) -> Tensor:
    return tril(g, x, diagonal=diagonal, lower=False)


def row_numbers(x: Tensor, coordinates: list[Tensor]) -> Tensor:
    """Where coordinates on the first axes lie, once those axes are merged."""
    row = x.graph.tensor(0, "int64")
    for axis, at in enumerate(coordinates):
        length = compose.side_of(x, axis)
        row = row * length + compose.wrapped(at.cast("int64"), length)
    return row


@lowers("gather_nd")
def gather_nd(g: Graph, x: Tensor, index: Tensor) -> Tensor:
    depth = index.side(-1)
    rows = row_numbers(x, [index[..., axis] for axis in range(depth)])
    return x.reshape(-1, *compose.sides_of(x)[depth:]).take(rows)


@lowers("embedding")
def embedding(
    g: Graph, index: Tensor, table: Tensor, *, padding_idx: int = -1, sparse: bool = False
) -> Tensor:
    if padding_idx >= 0:
        is_padding = g.Equal(g.positions(table), padding_idx).unsqueeze(1)
        table = compose.where(is_padding, g.tensor(0, table.dtype), table)
    return table.take(index.cast("int64"))


@lowers("index_sample")
def index_sample(g: Graph, x: Tensor, index: Tensor) -> Tensor:
    return take_along_axis(g, x, index, axis=1)


@lowers("searchsorted")
def searchsorted(
    g: Graph, edges: Tensor, values: Tensor, *, out_int32: bool = False, right: bool = False
) -> Tensor:
    """Count the edges that each value has passed."""
    common = "float32" if edges.is_float or values.is_float else "int64"
    edges, values = edges.cast(common), values.cast(common).unsqueeze(-1)
    edges = edges.unsqueeze(-2) if edges.rank > 1 else edges
    is_passed = ~(values < edges) if right else ~compose.unless_nan(~(values > edges), values)
    count = g.ReduceSum(is_passed.cast("int32"), axes=[is_passed.rank - 1], keepdims=0)
    return count.cast("int32" if out_int32 else "int64")


@lowers("take_along_axis")
def take_along_axis(g: Graph, x: Tensor, index: Tensor, *, axis: int = 0) -> Tensor:
    axis = x.axis(axis)
    limits.check_tensor_size(index.shape, limits.FOLDED_ELEMENTS)
    sides = compose.sides_of(x)
    strides = [compose.product(sides[i + 1 :]) for i in range(x.rank)]
    start = sum(
        (g.positions(index, i) * strides[i]).unsqueeze(*(j for j in range(x.rank) if j != i))
        for i in range(x.rank)
        if i != axis
    )
    along = compose.wrapped(index.cast("int64"), sides[axis])
    return x.reshape(-1).take(along * strides[axis] + start)


@lowers("nonzero")
def nonzero(g: Graph, x: Tensor) -> Tensor:
    return g.NonZero(x, gives=(x.rank, None)).transpose(1, 0)


@lowers("masked_select")
def masked_select(g: Graph, x: Tensor, mask: Tensor) -> Tensor:
    x, mask = broadcast_tensors(g, [x, mask])
    return x.reshape(-1).take(g.nonzero(mask.reshape(-1)))


@lowers("set_value", "set_value_with_tensor")
def set_value(
    g: Graph,
    x: Tensor,
    value: Tensor | None = None,
    starts: Sizes | None = None,
    ends: Sizes | None = None,
    steps: list[int] | None = None,
    *,
    axes: list[int],
    decrease_axes: list[int] | None = None,
    none_axes: list[int] | None = None,
    shape: list[int] | None = None,
    values: Any = (),
    dtype: str = "",
) -> Tensor:
    """`x[slices] = value`: stretch the value to x's shape, and choose by a mask."""
    value = (value or g.tensor(np.reshape(values, shape or []))).cast(x.dtype)
    kept = x.rank - len(decrease_axes or [])
    if set(value.shape) == {1}:
        value = value.reshape()
    value = value.unsqueeze(*range(kept + len(none_axes or []) - value.rank))
    value = value.squeeze(*_new_axes(none_axes or [], decrease_axes or []))
    value = value.squeeze(*range(value.rank - x.rank))
    if value.rank < x.rank:
        value = value.unsqueeze(*decrease_axes or [])

    mask = g.tensor(np.ones((1,) * x.rank, bool))
    for axis, start, end, step in zip(axes, starts or [], ends or [], steps or [], strict=True):
        source = _places_in_slice(x, axis, start, end, step)
        mask = mask & (source > -1).unsqueeze(*range(1, x.rank - x.axis(axis)))
        if value.shape[axis] != 1:
            last = value.length(axis) - 1
            value = value.take(compose.minimum(compose.maximum(source, 0), last), axis)
    return compose.where(mask, value, x)


def _places_in_slice(
    x: Tensor, axis: int, start: int | Tensor, end: int | Tensor, step: int
) -> Tensor:
    """For each position along an axis, its place in the slice, or a negative number."""
    g, side = x.graph, x.shape[axis]
    if side is not None and isinstance(start, int) and isinstance(end, int):
        written, source = np.arange(side)[start:end:step], np.full(side, -1)
        source[written] = np.arange(len(written))
        return g.tensor(source, "int64")
    length, at = x.length(axis), g.positions(x, axis)
    first, stop = (
        compose.wrapped(g.vector([max(-END, min(n, END)) if isinstance(n, int) else n]), length)
        for n in (start, end)
    )
    if step > 0:
        is_before_stop, distance = at < stop, at - compose.maximum(first, 0)
    else:
        is_before_stop, distance = at > stop, compose.minimum(first, length - 1) - at
    if abs(step) > 1:
        is_before_stop = is_before_stop & g.Equal(g.Mod(distance, abs(step)), 0)
    return compose.where(is_before_stop, distance / abs(step), -1)


def _new_axes(none_axes: list[int], dropped: list[int]) -> list[int]:
    """Where each None of an index stands in the sliced tensor."""
    return [at - sum(axis < at - i for axis in dropped) for i, at in enumerate(none_axes)]
