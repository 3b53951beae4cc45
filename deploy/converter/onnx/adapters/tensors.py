"""Operators that make, rearrange or index a tensor."""

import math
from typing import Any

from onnx import numpy_helper

from deploy.converter.graph import compose
from deploy.converter.graph.builder import Graph, Tensor
from deploy.converter.onnx.adapters.registry import adapts
from deploy.converter.ops import shapes
from deploy.converter.ops.padding import pad_axes
from deploy.converter.ops.registry import Sizes
from deploy.errors import unsupported


@adapts("Constant")
def constant(
    g: Graph,
    *,
    value: Any = None,
    value_float: float | None = None,
    value_floats: list[float] | None = None,
    value_int: int | None = None,
    value_ints: list[int] | None = None,
) -> Tensor:
    if value is not None:
        return g.tensor(numpy_helper.to_array(value))
    if value_int is not None or value_ints is not None:
        return g.tensor(value_int if value_ints is None else value_ints, "int64")
    return g.tensor(value_float if value_floats is None else value_floats, "float32")


@adapts("ConstantOfShape")
def constant_of_shape(g: Graph, shape: Sizes, *, value: Any = None) -> Tensor:
    fill = g.tensor(0.0 if value is None else numpy_helper.to_array(value))
    return compose.expand(fill.reshape(), shape)


@adapts("Shape")
def shape(g: Graph, x: Tensor, *, start: int = 0, end: int | None = None) -> Tensor:
    return g.Shape(x)[start:end]


@adapts("Size")
def size(g: Graph, x: Tensor) -> Tensor:
    return g.tensor(x.size, "int64")


@adapts("Reshape")
def reshape(g: Graph, x: Tensor, shape: Sizes, *, allowzero: bool = False) -> Tensor:
    if allowzero and 0 in shape:
        raise unsupported("a side of 0")
    return shapes.reshape(g, x, shape)


@adapts("Squeeze")
def squeeze(g: Graph, x: Tensor, axes: list[int] | None = None) -> Tensor:
    return x.squeeze(*axes) if axes else shapes.squeeze(g, x)


@adapts("Unsqueeze")
def unsqueeze(g: Graph, x: Tensor, axes: list[int]) -> Tensor:
    return x.unsqueeze(*axes)


@adapts("Expand")
def expand(g: Graph, x: Tensor, shape: Sizes) -> Tensor:
    return compose.expand(x, shape)


@adapts("Concat")
def concat(g: Graph, *xs: Tensor, axis: int = 1) -> Tensor:
    return shapes.concat(g, list(xs), axis)


@adapts("Split")
def split(
    g: Graph, x: Tensor, split: list[int] | None = None, *, axis: int = 0, num_outputs: int
) -> list[Tensor]:
    if not split:
        length = x.shape[axis] or 0
        part = math.ceil(length / num_outputs)
        split = [part] * (num_outputs - 1) + [length - part * (num_outputs - 1)]
    return x.split(split, axis)


@adapts("Slice")
def slice_(
    g: Graph,
    x: Tensor,
    starts: Sizes,
    ends: Sizes,
    axes: list[int] | None = None,
    steps: list[int] | None = None,
) -> Tensor:
    for i, axis in enumerate(axes or range(len(starts))):
        x = x.slice(axis, starts[i], ends[i], steps[i] if steps else 1)
    return x


@adapts("Gather")
def gather(g: Graph, x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return x.take(compose.wrapped(indices, x.length(axis).reshape().cast(indices.dtype)), axis)


@adapts("NonZero")
def nonzero(g: Graph, x: Tensor) -> Tensor:
    return g.NonZero(x, gives=(x.rank, None))


@adapts("DepthToSpace")
def depth_to_space(g: Graph, x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    if mode == "CRD":
        return shapes.pixel_shuffle(g, x, upscale_factor=blocksize)
    return g.DepthToSpace(x, blocksize=blocksize)


@adapts("Pad")
def pad(
    g: Graph,
    x: Tensor,
    pads: list[int],
    value: float = 0.0,
    axes: list[int] | None = None,
    *,
    mode: str = "constant",
) -> Tensor:
    pairs, padded = [(0, 0)] * x.rank, axes or range(x.rank)
    for i, axis in enumerate(padded):
        pairs[axis] = pads[i], pads[i + len(padded)]
    return pad_axes(g, x, pairs, mode, value)
