"""Operators that make a tensor from nothing, or from a shape."""

import math
from typing import Any

import numpy as np

from deploy import limits
from deploy.converter.graph import compose
from deploy.converter.graph.builder import Graph, Tensor
from deploy.converter.graph.sides import OpenSide
from deploy.converter.ops.registry import Sizes, lowers
from deploy.converter.paddle.program import DTYPES
from deploy.errors import unsupported


def _filled(g: Graph, value: float | Tensor, shape: Sizes, dtype: Any) -> Tensor:
    scalar = value.cast(dtype).reshape() if isinstance(value, Tensor) else g.tensor(value, dtype)
    return compose.expand(scalar, shape)


@lowers("full")
def full(g: Graph, *, shape: Sizes, value: float | Tensor, dtype: str = "float32") -> Tensor:
    return _filled(g, value, shape, dtype)


@lowers("full_with_tensor")
def full_with_tensor(
    g: Graph, value: float | Tensor, shape: Sizes, *, dtype: str = "float32"
) -> Tensor:
    return _filled(g, value, shape, dtype)


@lowers("empty")
def empty(g: Graph, shape: Sizes, *, dtype: str = "float32") -> Tensor:
    return _filled(g, 0.0, shape, dtype)


@lowers("full_like")
def full_like(g: Graph, x: Tensor, value: float | Tensor = 0.0, *, dtype: str = "") -> Tensor:
    return _filled(g, value, compose.sides_of(x), dtype if dtype in DTYPES.values() else x.dtype)


@lowers("full_batch_size_like")
def full_batch_size_like(
    g: Graph,
    x: Tensor,
    *,
    shape: Sizes,
    value: float | Tensor = 0.0,
    dtype: str = "float32",
    input_dim_idx: int = 0,
    output_dim_idx: int = 0,
) -> Tensor:
    shape[output_dim_idx] = compose.sides_of(x)[input_dim_idx]
    return _filled(g, value, shape, dtype)


@lowers("full_int_array")
def full_int_array(g: Graph, *, value: list[int], dtype: str = "int64") -> Tensor:
    return g.tensor(value, dtype)


@lowers("assign_value")
def assign_value(
    g: Graph, destination: Any = None, *, shape: list[int], dtype: str, values: Any = ()
) -> Tensor:
    return g.tensor(np.reshape(values, shape), dtype)


@lowers("linspace")
def linspace(
    g: Graph, start: Tensor, stop: Tensor, count: Tensor, *, dtype: str = "float32"
) -> Tensor:
    if any(x.value is None for x in (start, stop, count)):
        first, last, number = (x.cast("float32").reshape(1) for x in (start, stop, count))
        steps = g.range(g.vector(count.entries())).cast("float32")
        gaps = g.Max(number - 1, 1)
        if np.dtype(dtype).kind == "f":
            return first + steps * ((last - first) / gaps)
        raise unsupported("spacing whole numbers evenly between computed ends")
    first, last, number = (x.constant.item() for x in (start, stop, count))
    limits.check_tensor_size([int(number)], limits.FOLDED_ELEMENTS)
    return g.tensor(np.linspace(first, last, int(number)), dtype)


@lowers("arange")
def arange(g: Graph, start: Tensor, end: Tensor, step: Tensor, *, dtype: str = "") -> Tensor:
    if any(x.value is None for x in (start, end, step)):
        steps = g.range(_count_of_steps(g, start, end, step)).cast(dtype or start.dtype)
        return steps * step.cast(steps.dtype).reshape() + start.cast(steps.dtype).reshape()
    first, last, stride = (x.constant.item() for x in (start, end, step))
    limits.check_tensor_size([math.ceil((last - first) / stride)], limits.FOLDED_ELEMENTS)
    return g.tensor(np.arange(first, last, stride), dtype or start.dtype)


def _count_of_steps(g: Graph, start: Tensor, end: Tensor, step: Tensor) -> Tensor:
    is_plain = start.value == 0 and step.value == 1
    if is_plain and end.is_from_sizes:
        source = cast.inputs[0] if end.is_float and (cast := end.made_by("Cast")) else end
        side = None if source.is_float else g.as_side(source)
        if isinstance(side, OpenSide) and side.read_from:
            return g.vector(source.entries())
    span = (end.cast("float32") - start.cast("float32")) / step.cast("float32")
    count = g.Relu(g.Ceil(span))
    if span.is_from_sizes:
        # OpenVINO's quotient may be a little above the whole number that it should be.
        last = start.cast("float32") + (count - 1) * step.cast("float32")
        is_past = ~((end.cast("float32") - last) * step.cast("float32") > 0)
        count = g.Relu(count - is_past.cast("float32"))
    return g.vector([count])


@lowers("one_hot")
def one_hot(g: Graph, x: Tensor, depth: int, *, dtype: str = "float32") -> Tensor:
    limits.check_tensor_size([depth], limits.FOLDED_ELEMENTS)
    return g.Equal(x.cast("int64").unsqueeze(-1), np.arange(depth)).cast(dtype)
