"""Values and nodes of the graph being built, with NumPy's notation."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from deploy.errors import ModelError, UnsupportedError

if TYPE_CHECKING:
    from deploy.converter.graph.builder import Graph

Shape = tuple[int | None, ...]
END = 2**31 - 1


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
    shape: Shape  # None is a side that depends on the data
    dtype: np.dtype[Any]
    value: np.ndarray | None = field(default=None, repr=False)
    # For a shape vector that is known in part: its entries, with None for the rest.
    partial: np.ndarray | None = field(default=None, repr=False)
    producer: Node | None = field(default=None, repr=False)
    name: str = ""

    # Makes `array * tensor` come to __rmul__.
    __array_ufunc__ = None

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
        known = self.value if self.value is not None else self.partial
        flat = [None] * self.size if known is None else known.ravel().tolist()
        return [
            self.reshape(-1)[i : i + 1].cast("int64") if entry is None else int(entry)
            for i, entry in enumerate(flat)
        ]

    def cast(self, dtype: DTypeLike) -> Tensor:
        return self.graph.cast(self, dtype)

    def reshape(self, *sides: int | Tensor | None) -> Tensor:
        """As NumPy's. One side that is not known, given as None or a tensor, is inferred."""
        if sum(not isinstance(side, int) or side == -1 for side in sides) > 1:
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
        if side is None and any(bound.value is None for bound in bounds):
            # OpenVINO up to 2026.3 takes such a slice to be as long as its input. A length that
            # comes from NonZero cannot be mistaken.
            picks = g.Slice(g.positions(self, axis), *bounds, [0], [step], gives=(None,))
            return self.take(picks.take(g.nonzero(picks > -1)), axis)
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


def _as_number(bound: int | Tensor) -> int | Tensor:
    return bound.entries()[0] if isinstance(bound, Tensor) else max(-END, min(int(bound), END))


def describe(shape: Shape) -> str:
    return "[" + ", ".join("?" if side is None else str(side) for side in shape) + "]"
