"""Shapes, and ONNX's inference of the shapes and types that a node gives at opset 10."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper, shape_inference

from deploy import limits
from deploy.errors import ModelError

OPSET = 10
LONGEST_SHAPE_OPERAND = 64  # a longer constant is weights, and decides no shape

Shape = tuple[int | None, ...]  # None is a side that depends on the data


class TensorType(NamedTuple):
    shape: Shape
    dtype: np.dtype[Any]
    constant: bytes | None = None  # a serialised TensorProto, if its value may decide a shape


def describe(shape: Shape) -> str:
    return "[" + ", ".join("?" if side is None else str(side) for side in shape) + "]"


def type_proto(shape: Shape, dtype: np.dtype[Any]) -> onnx.TypeProto:
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(dtype), shape)


def shape_of(proto: onnx.TypeProto) -> Shape:
    sides = proto.tensor_type.shape.dim
    return tuple(
        s.dim_value if s.HasField("dim_value") and s.dim_value >= 0 else None for s in sides
    )


def infer(
    op: str, inputs: Sequence[TensorType], attrs: dict[str, Any], outputs: int, gives: Shape | None
) -> tuple[TensorType, ...]:
    """The types of a node's outputs. `gives` states their shape where ONNX cannot infer it."""
    names = [f"in{i}" for i in range(len(inputs))], [f"out{i}" for i in range(outputs)]
    node = helper.make_node(op, *names, **attrs).SerializeToString()
    types = _infer(node, tuple(inputs), gives)
    for each in types:
        limits.check_tensor_size(each.shape)
    return types


@lru_cache(1024)  # a network repeats its blocks, and this is most of the work of adding a node
def _infer(
    serialised: bytes, inputs: tuple[TensorType, ...], gives: Shape | None
) -> tuple[TensorType, ...]:
    node = onnx.NodeProto.FromString(serialised)
    op, named = node.op_type, dict(zip(node.input, inputs, strict=True))
    data = {
        name: onnx.TensorProto.FromString(x.constant)
        for name, x in named.items()
        if x.constant is not None
    }
    shapes = ", ".join(describe(x.shape) for x in inputs)
    try:
        inferred = shape_inference.infer_node_outputs(
            onnx.defs.get_schema(op, OPSET),
            node,
            {name: type_proto(x.shape, x.dtype) for name, x in named.items()},
            data,
            opset_imports=[helper.make_opsetid("", OPSET)],
        )
    except (onnx.checker.ValidationError, shape_inference.InferenceError) as error:
        raise ModelError(f"{op} of {shapes} is invalid: {error}") from error

    types = []
    for name in node.output:
        proto = inferred.get(name, onnx.TypeProto())
        if gives is None and not proto.tensor_type.HasField("shape"):
            raise ModelError(f"the shape of {op} of {shapes} cannot be inferred")
        if any(side.dim_value < 0 for side in proto.tensor_type.shape.dim):
            raise ModelError(f"{shapes} is too small for {op}")
        dtype = helper.tensor_dtype_to_np_dtype(proto.tensor_type.elem_type)
        types.append(TensorType(shape_of(proto) if gives is None else gives, dtype))
    return tuple(types)
