"""The strict builder: each node is checked against opset 10 and typed on the line that makes it."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper, shape_inference

from deploy import limits
from deploy.converter.graph.folding import FOLDS, REARRANGING
from deploy.converter.graph.tensor import Composite, Node, Shape, Tensor, describe
from deploy.errors import ModelError

OPSET = 10
_LONGEST_SHAPE_OPERAND = 64


def narrowed(dtype: DTypeLike) -> np.dtype[Any]:
    """Every float is computed in 32 bits: OpenVINO has no float64."""
    return np.dtype("float32" if np.dtype(dtype).kind == "f" else dtype)


class Graph:
    """`g.Relu(x)` adds a node. Numbers and arrays become constants, and constants are folded."""

    def __init__(self) -> None:
        self.inputs: list[Tensor] = []
        self.outputs: list[Tensor] = []
        self.composites: list[Composite] = []

    def __getattr__(self, op: str) -> Callable[..., Tensor]:
        if not op[0].isupper():
            raise AttributeError(op)

        def add(*inputs: Any, gives: Shape | None = None, **attrs: Any) -> Tensor:
            return self.apply(op, inputs, attrs, gives=gives)[0]

        return add

    def input(self, name: str, shape: Shape, dtype: DTypeLike) -> Tensor:
        limits.check_tensor_size(shape)
        self.inputs.append(Tensor(self, shape, narrowed(dtype), name=name))
        return self.inputs[-1]

    def tensor(self, value: Any, dtype: DTypeLike | None = None) -> Tensor:
        if isinstance(value, Tensor):
            return value
        array = np.asarray(value)
        with np.errstate(all="ignore"):
            array = array.astype(narrowed(array.dtype if dtype is None else dtype), copy=False)
        return Tensor(self, array.shape, array.dtype, array)

    def vector(self, entries: Sequence[int | Tensor]) -> Tensor:
        """An int64 vector, from numbers and one-element tensors."""
        parts = [self.tensor(entry).cast("int64").reshape(1) for entry in entries]
        return self.concat(parts, 0) if parts else self.tensor([], "int64")

    def concat(self, parts: Sequence[Any], axis: int) -> Tensor:
        return self.tensor(parts[0]) if len(parts) == 1 else self.Concat(*parts, axis=axis)

    def nonzero(self, mask: Tensor) -> Tensor:
        """The positions at which a vector is true."""
        return self.NonZero(mask, gives=(1, None)).squeeze(0)

    def range(self, count: Tensor) -> Tensor:
        """0, 1, 2, … below an int64 vector's one entry. Opset 10 has no Range."""
        if count.value is not None:
            return self.tensor(np.arange(count.value.item()), "int64")
        one = numpy_helper.from_array(np.ones(1, np.float32))
        return self.nonzero(self.ConstantOfShape(count, value=one, gives=(None,)))

    def positions(self, x: Tensor, axis: int = 0) -> Tensor:
        return self.range(x.length(axis))

    def cast(self, x: Tensor, dtype: DTypeLike) -> Tensor:
        target = narrowed(dtype)
        return x if x.dtype == target else self.Cast(x, to=helper.np_dtype_to_tensor_dtype(target))

    def copy(self, x: Tensor) -> Tensor:
        """A node's output that equals x, even if x is a constant."""
        node = Node("Identity", [x], [], {})
        node.outputs = [Tensor(self, x.shape, x.dtype, producer=node)]
        return node.outputs[0]

    def stands_for(self, op: str, inputs: list[Tensor], *outputs: Tensor, **attrs: Any) -> None:
        """Note that the nodes between these tensors are one operator."""
        if all(output.producer and output not in inputs for output in outputs):
            self.composites.append(Composite(op, inputs, list(outputs), attrs))

    def apply(
        self,
        op: str,
        operands: Sequence[Any],
        attrs: dict[str, Any] | None = None,
        outputs: int = 1,
        gives: Shape | None = None,
    ) -> list[Tensor]:
        """Add a node. `gives` states the result's shape where ONNX cannot infer it."""
        schema = onnx.defs.get_schema(op, OPSET)
        node = Node(op, self._operands(schema, operands), [], attrs or {})
        types = _infer(schema, node, outputs, gives)
        values = [x.value for x in node.inputs]

        known: np.ndarray | None
        if op == "Shape":
            known = np.array(node.inputs[0].shape, object)
        elif op in FOLDS and all(value is not None for value in values):
            for shape, _ in types:
                limits.check_tensor_size(shape, limits.FOLDED_ELEMENTS)
            with np.errstate(all="ignore"):
                folded = FOLDS[op](*values, **node.attrs)
            results = folded if isinstance(folded, list) else [folded]
            return [self.tensor(x, dtype) for x, (_, dtype) in zip(results, types, strict=True)]
        else:
            known = _fold_in_part(node) if types[0][1].kind == "i" else None
        if known is not None and None not in known.ravel().tolist():
            return [self.tensor(known, types[0][1])]

        node.outputs = [Tensor(self, *type_, partial=known, producer=node) for type_ in types]
        return list(node.outputs)

    def _operands(self, schema: Any, operands: Sequence[Any]) -> list[Tensor]:
        """A plain number takes the type of the tensor that shares its type parameter."""
        last = len(schema.inputs) - 1
        kinds = [schema.inputs[min(i, last)].type_str for i in range(len(operands))]
        bound = {k: x.dtype for k, x in zip(kinds, operands, strict=True) if isinstance(x, Tensor)}
        return [self.tensor(x, bound.get(k)) for k, x in zip(kinds, operands, strict=True)]

    def nodes(self) -> list[Node]:
        """The nodes that the outputs need, each after those that feed it."""
        return ancestors(self.outputs, lambda tensor: tensor.producer)


def ancestors(tensors: Iterable[Tensor], source: Callable[[Tensor], Any]) -> list[Any]:
    """What makes these tensors, in running order. `source` gives a tensor's maker, or None."""
    order, seen = [], set()
    pending = [(source(tensor), False) for tensor in reversed(list(tensors))]
    while pending:
        maker, is_ready = pending.pop()
        if is_ready:
            order.append(maker)
        elif maker is not None and maker not in seen:
            seen.add(maker)
            pending.append((maker, True))
            pending += [(source(tensor), False) for tensor in reversed(maker.inputs)]
    return order


def type_proto(tensor: Tensor) -> onnx.TypeProto:
    return helper.make_tensor_type_proto(
        helper.np_dtype_to_tensor_dtype(tensor.dtype), tensor.shape
    )


def shape_of(proto: onnx.TypeProto) -> Shape:
    sides = proto.tensor_type.shape.dim
    return tuple(
        s.dim_value if s.HasField("dim_value") and s.dim_value >= 0 else None for s in sides
    )


def _infer(
    schema: Any, node: Node, outputs: int, gives: Shape | None
) -> list[tuple[Shape, np.dtype[Any]]]:
    inputs = {f"in{i}": x for i, x in enumerate(node.inputs)}
    names = [f"out{i}" for i in range(outputs)]
    data = {
        name: numpy_helper.from_array(x.value)
        for name, x in inputs.items()
        if x.value is not None and x.value.size <= _LONGEST_SHAPE_OPERAND
    }
    shapes = ", ".join(describe(x.shape) for x in node.inputs)
    try:
        inferred = shape_inference.infer_node_outputs(
            schema,
            helper.make_node(node.op, list(inputs), names, **node.attrs),
            {name: type_proto(x) for name, x in inputs.items()},
            data,
            opset_imports=[helper.make_opsetid("", OPSET)],
        )
    except (onnx.checker.ValidationError, shape_inference.InferenceError) as error:
        raise ModelError(f"{node.op} of {shapes} is invalid: {error}") from error

    types = []
    for name in names:
        proto = inferred.get(name, onnx.TypeProto())
        if gives is None and not proto.tensor_type.HasField("shape"):
            raise ModelError(f"the shape of {node.op} of {shapes} cannot be inferred")
        if any(side.dim_value < 0 for side in proto.tensor_type.shape.dim):
            raise ModelError(f"{shapes} is too small for {node.op}")
        shape = shape_of(proto) if gives is None else gives
        limits.check_tensor_size(shape)
        types.append((shape, helper.tensor_dtype_to_np_dtype(proto.tensor_type.elem_type)))
    return types


def _fold_in_part(node: Node) -> np.ndarray | None:
    """Follow the known entries of a shape vector, so that `shape(rois)[1]` is a constant."""
    if node.op not in REARRANGING:
        return None
    data = node.inputs if node.op == "Concat" else node.inputs[:1]
    settings = [x.value for x in node.inputs[len(data) :]]
    is_small = all(x.is_static and x.size <= _LONGEST_SHAPE_OPERAND for x in data)
    if not is_small or any(value is None for value in settings):
        return None
    known = [x.value if x.value is not None else x.partial for x in data]
    if all(entries is None for entries in known):
        return None
    arrays = [
        np.full(x.dims, None) if entries is None else entries.astype(object)
        for x, entries in zip(data, known, strict=True)
    ]
    return np.asarray(REARRANGING[node.op](*arrays, *settings, **node.attrs), object)
