"""Slices and gathers."""

import operator
from typing import Any

from deploy.converter.graph import Graph
from deploy.converter.registry import Sizes, lowers
from deploy.converter.tensor import END, Tensor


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
        return x[operator.index(starts[0])] if decrease_axis else x[starts[0] : ends[0]]  # type: ignore[arg-type,misc]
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


@lowers("flip")
def flip(g: Graph, x: Tensor, *, axis: list[int]) -> Tensor:
    for one in axis:
        x = x.slice(one, -1, -END, -1)
    return x


@lowers("gather", "index_select")
def gather(g: Graph, x: Tensor, index: Tensor, axis: int = 0) -> Tensor:
    return x.take(index.reshape(-1) if index.rank > 1 else index, axis)
