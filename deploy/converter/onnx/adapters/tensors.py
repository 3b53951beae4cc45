"""Operators that make, rearrange or index a tensor."""

from typing import Any

import numpy as np
from onnx import numpy_helper

from deploy.converter.graph import compose
from deploy.converter.graph.builder import Graph, Tensor
from deploy.converter.onnx.adapters.registry import adapts
from deploy.converter.ops import indexing, scattering, shapes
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
    return g.tensor(compose.product(compose.sides_of(x))).cast("int64").reshape()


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
    g: Graph, x: Tensor, split: Sizes | None = None, *, axis: int = 0, num_outputs: int
) -> list[Tensor]:
    if not split:
        length = x.length(axis)
        part = (length + (num_outputs - 1)) / num_outputs
        split = part.entries() * (num_outputs - 1) + (length - part * (num_outputs - 1)).entries()
    known = [size for size in split if isinstance(size, int)]
    return x.split(known, axis) if known == split else shapes.split(g, x, split, axis)


@adapts("Transpose")
def transpose(g: Graph, x: Tensor, *, perm: list[int] | None = None) -> Tensor:
    if x.symbolic is None:
        return g.apply("Transpose", [x], {} if perm is None else {"perm": perm})[0]
    # PyTorch reorders the counts of a Pad so. Gathering them keeps those that are known.
    order = np.arange(x.size).reshape(x.dims).transpose(perm)
    return x.reshape(-1).take(order)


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
    if indices.value is not None and (indices.value >= 0).all():
        return x.take(indices, axis)
    return x.take(compose.wrapped(indices, x.length(axis).reshape().cast(indices.dtype)), axis)


@adapts("ScatterND")
def scatter_nd(
    g: Graph, x: Tensor, indices: Tensor, updates: Tensor, *, reduction: str = "none"
) -> Tensor:
    how = {"none": "assign", "max": "amax", "min": "amin"}.get(reduction, reduction)
    return scattering.scatter_nd(x, indices, updates, how)


@adapts("Trilu")
def trilu(g: Graph, x: Tensor, k: int = 0, *, upper: bool = True) -> Tensor:
    return indexing.tril(g, x, diagonal=k, lower=not upper)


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
    pads: Sizes,
    value: float = 0.0,
    axes: list[int] | None = None,
    *,
    mode: str = "constant",
) -> Tensor:
    pairs: list[tuple[int | Tensor, int | Tensor]] = [(0, 0)] * x.rank
    padded = axes or range(x.rank)
    for i, axis in enumerate(padded):
        pairs[axis] = pads[i], pads[i + len(padded)]
    return pad_axes(g, x, pairs, mode, value)
