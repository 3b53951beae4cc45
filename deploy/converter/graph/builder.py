"""The graph that export builds: its tensors, its nodes, and the builder that adds them.

Each node is checked against opset 10 and typed on the line that makes it. Tensors have NumPy's
notation, so `g.Relu(x * 2 + 1)` adds three nodes.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper

from deploy import limits
from deploy.converter.graph.folding import FOLDS, REARRANGING
from deploy.converter.graph.shapes import (
    LONGEST_SHAPE_OPERAND,
    OPSET,
    Shape,
    TensorType,
    describe,
    infer,
)
from deploy.converter.graph.sides import (
    DECIDING,
    OpenSide,
    Operand,
    Side,
    Unknowns,
    entries_of,
    quotient,
)
from deploy.errors import ModelError, UnsupportedError

END = 2**31 - 1  # of a slice that runs to the end of its axis


@dataclass(eq=False)
class Node:
    op: str
    inputs: list[Tensor]
    outputs: list[Tensor]
    attrs: dict[str, Any]


@dataclass(eq=False)
class Composite:
    """A run of nodes that stands for one operator, which the runtime may replace as a whole."""

    op: str
    inputs: list[Tensor]
    outputs: list[Tensor]
    attrs: dict[str, Any]


@dataclass(eq=False)
class Tensor:
    graph: Graph = field(repr=False)
    shape: Shape
    dtype: np.dtype[Any]
    value: np.ndarray | None = field(default=None, repr=False)
    # For a shape vector that is known in part: its entries, with None for the rest.
    partial: np.ndarray | None = field(default=None, repr=False)
    producer: Node | None = field(default=None, repr=False)
    name: str = ""
    is_sized: bool = False  # its shape follows from the inputs' shapes, whatever their values
    is_from_sizes: bool = False  # and so do its own values
    sides: tuple[Side, ...] = field(default=(), repr=False)  # the shape, with unknowns for None
    # For a short vector of whole numbers that is from sizes: its entries, with unknowns.
    symbolic: np.ndarray | None = field(default=None, repr=False)

    # Makes `array * tensor` come to __rmul__.
    __array_ufunc__ = None

    def __post_init__(self) -> None:
        is_static = self.is_static
        self.is_sized |= is_static
        self.is_from_sizes |= self.value is not None
        self.sides = self.shape if is_static else self.graph.unknowns.fill(self.shape, self.sides)  # type: ignore[assignment]

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def is_static(self) -> bool:
        return None not in self.shape

    @property
    def is_float(self) -> bool:
        return self.dtype.kind == "f"

    @property
    def dims(self) -> tuple[int, ...]:
        """The shape, for code that needs every side."""
        if not self.is_static:
            raise ModelError(f"it needs a fixed shape, and got {describe(self.shape)}")
        return tuple(side or 0 for side in self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.dims)

    @property
    def row_size(self) -> int:
        """The elements in each entry of the first axis, whose own length may be unknown."""
        return Tensor(self.graph, self.shape[1:], self.dtype).size

    @property
    def constant(self) -> np.ndarray:
        if self.value is None:
            raise UnsupportedError("it needs a value that is known at export, not a computed one")
        return self.value

    def made_by(self, *ops: str) -> Node | None:
        return self.producer if self.producer and self.producer.op in ops else None

    def axis(self, axis: int) -> int:
        if not -max(self.rank, 1) <= axis < max(self.rank, 1):
            raise ModelError(f"axis {axis} is out of range for {describe(self.shape)}")
        return axis % max(self.rank, 1)

    def side(self, axis: int) -> int:
        """One side, for code that needs it fixed."""
        if (side := self.shape[self.axis(axis)]) is None:
            raise ModelError(f"it needs axis {axis} of {describe(self.shape)} to be fixed")
        return side

    def length(self, axis: int = 0) -> Tensor:
        """One side, as an int64 vector of one entry."""
        return self.graph.Shape(self).slice(0, self.axis(axis), self.axis(axis) + 1)

    def entries(self) -> list[int | Tensor]:
        """A shape vector's entries, as numbers where they are known."""
        known = next((x for x in (self.value, self.symbolic, self.partial) if x is not None), None)
        flat = [None] * self.size if known is None else known.ravel().tolist()
        return [self._entry(i, entry) for i, entry in enumerate(flat)]

    def _entry(self, place: int, known: Any) -> int | Tensor:
        if isinstance(known, OpenSide) and known.read_from:
            tensor, axis = known.read_from
            return tensor.length(axis)
        if known is None or isinstance(known, OpenSide):
            return self.reshape(-1)[place : place + 1].cast("int64")
        return int(known)

    def has_side(self, axis: int, side: int | Tensor) -> bool:
        """Whether it is that long at every size."""
        return self.sides[axis] == self.graph.as_side(side)

    def cast(self, dtype: DTypeLike) -> Tensor:
        return self.graph.cast(self, dtype)

    def reshape(self, *sides: int | Tensor | None) -> Tensor:
        """As NumPy's. One side that is not known, given as None or a tensor, is inferred.

        Where several are not known, None keeps the side that the axis has.
        """
        unknown = sum(not isinstance(side, int) or side == -1 for side in sides)
        if self.is_sized and not self.is_static:
            return self._reshape_open(sides, unknown > 1)
        if unknown > 1:
            computed = [self.length(i) if side is None else side for i, side in enumerate(sides)]
            hint = tuple(side if isinstance(side, int) and side >= 0 else None for side in sides)
            return self.graph.Reshape(self, self.graph.vector(computed), gives=hint)
        target = [side if isinstance(side, int) else -1 for side in sides]
        shape: Shape = tuple(None if side == -1 else side for side in target)
        if self.is_static:
            rest = math.prod(side for side in target if side != -1)
            shape = tuple(self.size // max(rest, 1) if side is None else side for side in shape)
            if math.prod(side or 0 for side in shape) != self.size:
                raise ModelError(f"cannot reshape {describe(self.shape)} to {target}")
            target = [side or 0 for side in shape]
        if shape == self.shape:
            return self
        return self.graph.Reshape(self, np.array(target, np.int64), gives=shape)

    def _reshape_open(self, sides: Sequence[int | Tensor | None], keeps_axes: bool) -> Tensor:
        g = self.graph
        asked = [
            (self.length(i) if keeps_axes else -1) if side is None else side
            for i, side in enumerate(sides)
        ]
        found = [g.as_side(side) for side in asked]
        if -1 in found:
            rest = [side for side in found if side != -1]
            found[found.index(-1)] = quotient(self.sides, rest) or g.unknowns.new()
        if tuple(found) == self.sides:
            return self
        # ONNX's 0 keeps a side and its -1 infers one, so most targets need no arithmetic.
        target = [
            side if isinstance(side, int) else 0 if self.sides[i : i + 1] == (side,) else asked[i]
            for i, side in enumerate(found)
        ]
        left = [i for i, side in enumerate(target) if isinstance(side, Tensor) or side == -1]
        if len(left) == 1:
            target[left[0]] = -1
        shape = tuple(side if isinstance(side, int) else None for side in found)
        y = g.Reshape(self, g.vector(target), gives=shape)
        y.sides = tuple(found)
        return y

    def transpose(self, *order: int) -> Tensor:
        perm = [self.axis(axis) for axis in order]
        return self if perm == list(range(self.rank)) else self.graph.Transpose(self, perm=perm)

    def move(self, source: int, destination: int) -> Tensor:
        order = [axis for axis in range(self.rank) if axis != self.axis(source)]
        order.insert(self.axis(destination), self.axis(source))
        return self.transpose(*order)

    def unsqueeze(self, *axes: int) -> Tensor:
        rank = self.rank + len(axes)
        return self.graph.Unsqueeze(self, axes=sorted(a % rank for a in axes)) if axes else self

    def squeeze(self, *axes: int) -> Tensor:
        return self.graph.Squeeze(self, axes=sorted(map(self.axis, axes))) if axes else self

    def split(self, sizes: Sequence[int], axis: int) -> list[Tensor]:
        attrs = {"axis": self.axis(axis), "split": list(sizes)}
        return self.graph.apply("Split", [self], attrs, len(sizes)) if len(sizes) > 1 else [self]

    def slice(self, axis: int, start: int | Tensor, end: int | Tensor, step: int = 1) -> Tensor:
        axis, length = self.axis(axis), None
        side = self.shape[axis]
        start, end = (_as_number(bound) for bound in (start, end))
        if isinstance(start, int) and isinstance(end, int):
            if side is not None:
                length = len(range(side)[start:end:step])
            if start == 0 and step == 1 and end >= (END if side is None else side):
                return self
        shape = (*self.shape[:axis], length, *self.shape[axis + 1 :])
        g = self.graph
        bounds = [g.vector([bound]) for bound in (start, end)]
        is_sized = self.is_sized and all(bound.is_from_sizes for bound in bounds)
        if side is None and not is_sized and any(bound.value is None for bound in bounds):
            # OpenVINO up to 2026.3 takes such a slice to be as long as its input. A length that
            # comes from NonZero cannot be mistaken.
            picks = g.Slice(g.positions(self, axis), *bounds, [0], [step], gives=(None,))
            return self.take(picks.take(g.nonzero(picks > -1)), axis)
        if side is None and is_sized and all(bound.value is not None for bound in bounds):
            # With constant bounds ONNX infers the input's own side, and ONNX Runtime then writes
            # the result into a buffer of another size.
            bounds[0] = self.length(axis) * 0 + bounds[0]
        return g.Slice(self, *bounds, [axis], [step], gives=shape)

    def take(self, indices: Any, axis: int = 0) -> Tensor:
        return self.graph.Gather(self, indices, axis=self.axis(axis))

    def __getitem__(self, key: Any) -> Tensor:
        """Slices, integers and a leading `...`."""
        parts = key if isinstance(key, tuple) else (key,)
        first = self.rank - len(parts) + 1 if parts[0] is ... else 0
        result, dropped = self, []
        for axis, part in enumerate((part for part in parts if part is not ...), first):
            if isinstance(part, int):
                result = result.slice(axis, part, part + 1 or END)
                dropped.append(axis)
            else:
                start, end = part.start or 0, END if part.stop is None else part.stop
                result = result.slice(axis, start, end, part.step or 1)
        return result.squeeze(*dropped)

    def _unless(self, neutral: int, op: str, other: Any) -> Tensor:
        is_neutral = isinstance(other, int | float) and other == neutral
        return self if is_neutral else self.graph.apply(op, [self, other])[0]

    def __add__(self, other: Any) -> Tensor:
        return self._unless(0, "Add", other)

    def __sub__(self, other: Any) -> Tensor:
        return self._unless(0, "Sub", other)

    def __mul__(self, other: Any) -> Tensor:
        return self._unless(1, "Mul", other)

    def __truediv__(self, other: Any) -> Tensor:
        return self._unless(1, "Div", other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __rsub__(self, other: Any) -> Tensor:
        return self.graph.Sub(other, self)

    def __rtruediv__(self, other: Any) -> Tensor:
        return self.graph.Div(other, self)

    def __neg__(self) -> Tensor:
        return self * -1

    def __matmul__(self, other: Any) -> Tensor:
        return self.graph.MatMul(self, other)

    def __lt__(self, other: Any) -> Tensor:
        return self.graph.Less(self, other)

    def __gt__(self, other: Any) -> Tensor:
        return self.graph.Greater(self, other)

    def __and__(self, other: Any) -> Tensor:
        return self.graph.And(self, other)

    def __or__(self, other: Any) -> Tensor:
        return self.graph.Or(self, other)

    def __invert__(self) -> Tensor:
        return self.graph.Not(self)


class Graph:
    """`g.Relu(x)` adds a node. Numbers and arrays become constants, and constants are folded."""

    def __init__(self) -> None:
        self.inputs: list[Tensor] = []
        self.outputs: list[Tensor] = []
        self.composites: list[Composite] = []
        self.unknowns = Unknowns()
        # With an open input, arithmetic on shapes runs for every picture, so none is done twice.
        self._is_open = False
        self._arithmetic: dict[tuple[Any, ...], list[Tensor]] = {}
        self.shared: set[Tensor] = set()  # the results of that arithmetic

    def __getattr__(self, op: str) -> Callable[..., Tensor]:
        if not op[0].isupper():
            raise AttributeError(op)

        def add(*inputs: Any, gives: Shape | None = None, **attrs: Any) -> Tensor:
            return self.apply(op, inputs, attrs, gives=gives)[0]

        return add

    def input(self, name: str, shape: Shape, dtype: DTypeLike) -> Tensor:
        limits.check_tensor_size(shape)
        self.inputs.append(Tensor(self, shape, _narrowed(dtype), name=name, is_sized=True))
        self._is_open |= None in shape
        return self.inputs[-1]

    def output(self, name: str, tensor: Tensor) -> None:
        if tensor.producer is None or tensor in self.outputs:
            tensor = self.copy(tensor)
        taken = {other.name for other in self.inputs + self.outputs}
        tensor.name = name if name not in taken else f"{name}_{len(self.outputs)}"
        self.outputs.append(tensor)

    def tensor(self, value: Any, dtype: DTypeLike | None = None) -> Tensor:
        if isinstance(value, Tensor):
            return value
        array = np.asarray(value)
        with np.errstate(all="ignore"):
            array = array.astype(_narrowed(array.dtype if dtype is None else dtype), copy=False)
        return Tensor(self, array.shape, array.dtype, array)

    def vector(self, entries: Sequence[int | Tensor]) -> Tensor:
        """An int64 vector, from numbers and one-element tensors."""
        parts = [self.tensor(entry).cast("int64").reshape(1) for entry in entries]
        return self.concat(parts, 0) if parts else self.tensor([], "int64")

    def as_side(self, side: int | Tensor) -> Side:
        """What is known of a number, or of a tensor with one entry."""
        if isinstance(side, int):
            return side
        known = side.value if side.value is not None else side.symbolic
        entry = self.unknowns.new() if known is None else known.item()
        return entry if isinstance(entry, OpenSide) else int(entry)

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
        steps = self.nonzero(self.ConstantOfShape(count, value=one, gives=(None,)))
        if count.is_from_sizes and not any(steps in part.outputs for part in self.composites):
            steps.sides = (self.as_side(count),)
            self.stands_for("range", [count], steps)
        return steps

    def positions(self, x: Tensor, axis: int = 0) -> Tensor:
        return self.range(x.length(axis))

    def cast(self, x: Tensor, dtype: DTypeLike) -> Tensor:
        target = _narrowed(dtype)
        return x if x.dtype == target else self.Cast(x, to=helper.np_dtype_to_tensor_dtype(target))

    def copy(self, x: Tensor) -> Tensor:
        """A node's output that equals x, even if x is a constant."""
        node = Node("Identity", [x], [], {})
        node.outputs = [Tensor(self, x.shape, x.dtype, producer=node, is_sized=x.is_sized)]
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
        key = self._arithmetic_key(node, gives) if self._is_open else None
        if key in self._arithmetic:
            return list(self._arithmetic[key])
        types = infer(op, [_type_of(x) for x in node.inputs], node.attrs, outputs, gives)
        values = [x.value for x in node.inputs]

        known: np.ndarray | None
        if op == "Shape":
            known = np.array(node.inputs[0].shape, object)
        elif op in FOLDS and all(value is not None for value in values):
            for each in types:
                limits.check_tensor_size(each.shape, limits.FOLDED_ELEMENTS)
            with np.errstate(all="ignore"):
                folded = FOLDS[op](*values, **node.attrs)
            results = folded if isinstance(folded, list) else [folded]
            return [self.tensor(x, each.dtype) for x, each in zip(results, types, strict=True)]
        else:
            known = _fold_in_part(node) if types[0].dtype.kind == "i" else None
        if known is not None and None not in known.ravel().tolist():
            return [self.tensor(known, types[0].dtype)]

        node.outputs = [self._result(node, each, known) for each in types]
        if key:
            self._arithmetic[key] = list(node.outputs)
            self.shared.update(node.outputs)
        return list(node.outputs)

    def _arithmetic_key(self, node: Node, gives: Shape | None) -> tuple[Any, ...] | None:
        """What makes two nodes equal, if they read nothing but shapes and short constants."""
        operands: list[Any] = []
        for x in node.inputs:
            if x.value is not None and x.value.size <= LONGEST_SHAPE_OPERAND:
                operands.append((x.shape, x.dtype, x.value.tobytes()))
            elif x in self.shared or node.op == "Shape":
                operands.append(x)
            else:
                return None
        return (node.op, repr(node.attrs), gives, *operands)

    def _result(self, node: Node, kind: TensorType, partial: np.ndarray | None) -> Tensor:
        op, inputs = node.op, node.inputs
        deciding = inputs[DECIDING.get(op, slice(0))]
        is_sized = all(x.is_sized for x in inputs) and all(x.is_from_sizes for x in deciding)
        is_from_sizes = is_sized if op == "Shape" else all(x.is_from_sizes for x in inputs)
        y = Tensor(self, kind.shape, kind.dtype, None, partial, node, "", is_sized, is_from_sizes)
        if not self._is_open:
            return y
        operands = [Operand(x.sides, x.symbolic if x.value is None else x.value) for x in inputs]
        if not y.is_static:
            y.sides = self.unknowns.fill(y.shape, self.unknowns.of_result(op, operands, node.attrs))
        elif op == "Shape" and is_sized:
            y.symbolic = np.array(inputs[0].sides, object)
            for axis, side in enumerate(inputs[0].sides):
                if isinstance(side, OpenSide):
                    y.symbolic[axis] = replace(side, read_from=(inputs[0], axis))
        elif is_from_sizes and y.dtype in ("int32", "int64") and y.size <= LONGEST_SHAPE_OPERAND:
            y.symbolic = entries_of(op, operands, node.attrs)
            if y.symbolic is None:
                y.symbolic = np.array(self.unknowns.fill((None,) * y.size), object).reshape(y.dims)
        return y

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


def _as_number(bound: int | Tensor) -> int | Tensor:
    return bound.entries()[0] if isinstance(bound, Tensor) else max(-END, min(int(bound), END))


def _narrowed(dtype: DTypeLike) -> np.dtype[Any]:
    """Every float is computed in 32 bits: OpenVINO has no float64."""
    return np.dtype("float32" if np.dtype(dtype).kind == "f" else dtype)


def _type_of(x: Tensor) -> TensorType:
    if x.value is None or x.value.size > LONGEST_SHAPE_OPERAND:
        return TensorType(x.shape, x.dtype)
    return TensorType(x.shape, x.dtype, numpy_helper.from_array(x.value).SerializeToString())


def _fold_in_part(node: Node) -> np.ndarray | None:
    """Follow the known entries of a shape vector, so that `shape(rois)[1]` is a constant."""
    if node.op not in REARRANGING:
        return None
    data = node.inputs if node.op == "Concat" else node.inputs[:1]
    settings = [x.value for x in node.inputs[len(data) :]]
    is_small = all(x.is_static and x.size <= LONGEST_SHAPE_OPERAND for x in data)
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
