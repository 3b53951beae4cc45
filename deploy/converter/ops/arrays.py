"""Lists of tensors. They exist only at export, as Python lists."""

from typing import Any

from deploy.converter.graph.builder import Graph, Tensor
from deploy.converter.ops.registry import lowers
from deploy.converter.ops.shapes import concat, stack


@lowers("combine")
def combine(g: Graph, *tensors: Tensor) -> list[Tensor]:
    return list(tensors)


@lowers("unpack")
def unpack(g: Graph, tensors: list[Tensor]) -> tuple[Tensor, ...]:
    return tuple(tensors)


@lowers("array_read", "slice_array_dense")
def array_read(g: Graph, tensors: list[Tensor], index: int = 0) -> Tensor:
    return tensors[index]


@lowers("create_array")
def create_array(g: Graph, *, dtype: str = "") -> list[Tensor]:
    return []


@lowers("array_write")
def array_write(
    g: Graph, array: list[Tensor] | None = None, x: Any = None, index: int = 0
) -> list[Tensor]:
    # In place, as in Paddle: loops write to an array that they do not carry.
    array = [] if array is None else array
    array[index : index + 1] = [x]
    return array


@lowers("array_length")
def array_length(g: Graph, array: list[Tensor] | None = None) -> Tensor:
    return g.tensor([len(array or [])], "int64")


@lowers("array_to_tensor")
def array_to_tensor(
    g: Graph, array: list[Tensor], *, axis: int = 0, use_stack: bool = False
) -> tuple[Tensor, Tensor]:
    joined = stack(g, array, axis=axis) if use_stack else concat(g, array, axis)
    lengths = g.vector([x.length(axis) if x.rank and not use_stack else 1 for x in array])
    return joined, lengths.cast("int32")
