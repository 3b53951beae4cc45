"""What is known of sides that are left open: which are equal, and which are products of others.

It lets `x.reshape(n, -1, height, width)` keep its number of channels. A side that no rule here
explains is a new unknown, which is always safe.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from deploy.converter.graph.folding import REARRANGING
from deploy.converter.graph.shapes import Shape

# The operands whose values decide the shape of an operator's result.
DECIDING = {
    **dict.fromkeys(["ConstantOfShape", "NonMaxSuppression", "NonZero"], slice(0, None)),
    **dict.fromkeys(
        ["Compress", "Expand", "Reshape", "Resize", "Slice", "Tile", "TopK"], slice(1, None)
    ),
    "OneHot": slice(1, 2),
    "MaxUnpool": slice(2, None),
}
_BROADCASTING = {
    "Add", "And", "Div", "Equal", "Greater", "Less", "Max", "Mean", "Min", "Mod", "Mul", "Or",
    "Pow", "Sub", "Sum", "Where", "Xor",
}  # fmt: skip
_SAME_SHAPE = {
    "Abs", "BatchNormalization", "Cast", "Ceil", "Clip", "Cos", "DequantizeLinear", "Elu", "Erf",
    "Exp", "Floor", "HardSigmoid", "Identity", "InstanceNormalization", "LeakyRelu", "Log",
    "LogSoftmax", "LRN", "Neg", "Not", "PRelu", "QuantizeLinear", "Reciprocal", "Relu", "Scatter",
    "Selu", "Sigmoid", "Sign", "Sin", "Softmax", "Softplus", "Softsign", "Sqrt", "Tanh",
}  # fmt: skip


@dataclass(frozen=True)
class OpenSide:
    """A whole number times some unknowns."""

    unknowns: tuple[int, ...]
    factor: int = 1
    # The tensor and the axis, for an entry of a shape vector.
    read_from: tuple[Any, int] | None = field(default=None, compare=False)

    def __mul__(self, other: Side) -> Side:
        unknowns, factor = _parts(other)
        return _side(sorted(self.unknowns + unknowns), self.factor * factor)

    __rmul__ = __mul__


Side = int | OpenSide


class Operand(NamedTuple):
    sides: tuple[Side, ...]
    entries: np.ndarray | None  # of a constant, or of a short vector that is computed from sizes


def _parts(side: Side) -> tuple[tuple[int, ...], int]:
    return (side.unknowns, side.factor) if isinstance(side, OpenSide) else ((), side)


def _side(unknowns: Sequence[int], factor: int) -> Side:
    return OpenSide(tuple(unknowns), factor) if unknowns and factor else factor


def quotient(whole: Sequence[Side], part: Sequence[Side]) -> Side | None:
    """One product over another, if nothing is left over at any size."""
    (above, factor), (below, divisor) = (_parts(math.prod(x)) for x in (whole, part))
    if not divisor or factor % divisor or Counter(below) - Counter(above):
        return None
    return _side(sorted((Counter(above) - Counter(below)).elements()), factor // divisor)


def entries_of(op: str, inputs: Sequence[Operand], attrs: dict[str, Any]) -> np.ndarray | None:
    """The entries of a short vector of whole numbers, where they follow from its operands'."""
    arrays = [x.entries for x in inputs if x.entries is not None]
    if len(arrays) < len(inputs) or any(x.dtype.kind == "f" for x in arrays):
        return None
    if op == "Mul":
        return np.asarray(arrays[0].astype(object) * arrays[1].astype(object), object)
    data = len(arrays) if op == "Concat" else 1
    if op not in REARRANGING or any(x.dtype == object for x in arrays[data:]):
        return None
    moved = REARRANGING[op](*(x.astype(object) for x in arrays[:data]), *arrays[data:], **attrs)
    return np.asarray(moved, object)


class Unknowns:
    """Those of one graph. Sides that are computed alike from equal sides share an unknown."""

    def __init__(self) -> None:
        self._numbers = count()
        self._by_origin: dict[Hashable, OpenSide] = defaultdict(self.new)

    def new(self) -> OpenSide:
        return OpenSide((next(self._numbers),))

    def fill(self, shape: Shape, known: Sequence[Side | None] = ()) -> tuple[Side, ...]:
        known = known if len(known) == len(shape) else [None] * len(shape)
        return tuple(
            (self.new() if found is None else found) if side is None else side
            for side, found in zip(shape, known, strict=True)
        )

    def of_result(
        self, op: str, inputs: Sequence[Operand], attrs: dict[str, Any]
    ) -> Sequence[Side | None]:
        """The sides of a node's result, as far as they are known."""
        x, others = inputs[0].sides, [each.entries for each in inputs[1:]]
        if op in _SAME_SHAPE:
            return x
        if op in _BROADCASTING:
            return self._broadcast([each.sides for each in inputs])
        if op.startswith(("Reduce", "Arg")):
            axes = [attrs.get("axis", 0)] if op.startswith("Arg") else attrs.get("axes", [])
            return _without(x, axes, [1] if attrs.get("keepdims", 1) else [])
        match op, *others:
            case ("Transpose",):
                return [x[axis] for axis in attrs.get("perm", reversed(range(len(x))))]
            case ("Squeeze",):
                return _without(x, attrs.get("axes", []), [])
            case ("Unsqueeze",):
                rest, rank = iter(x), len(x) + len(attrs["axes"])
                return [1 if axis in attrs["axes"] else next(rest) for axis in range(rank)]
            case ("Concat", *_):
                lengths = tuple(each.sides[attrs["axis"]] for each in inputs)
                return _without(x, [attrs["axis"]], [self._by_origin[op, lengths]])
            case ("Split" | "TopK", *_):
                return _without(x, [attrs.get("axis", 0 if op == "Split" else -1)], [None])
            case ("Slice", _, _, np.ndarray() as axes, *_) if axes.dtype != object:
                return _without(x, axes.tolist(), [None])
            case ("Gather", _):
                return _without(x, [attrs.get("axis", 0)], inputs[1].sides)
            case ("Pad",):
                return [self._shifted(s, sum(attrs["pads"][i :: len(x)])) for i, s in enumerate(x)]
            case ("Conv" | "MaxPool" | "AveragePool", *_) if "kernel_shape" in attrs:
                return [None, None, *self._windows(x[2:], attrs)]
            case ("MatMul", _) if min(len(x), len(y := inputs[1].sides)) > 1:
                return [*self._broadcast([x[:-2], y[:-2]]), x[-2], y[-1]]
            case ("Expand", np.ndarray() as asked):
                return self._broadcast([x, asked.tolist()])
            case ("Tile" | "Resize", np.ndarray() as factors):
                return [_times(*pair) for pair in zip(x, factors.tolist(), strict=True)]
        return []

    def _broadcast(self, shapes: Sequence[Sequence[Side]]) -> list[Side]:
        sides = []
        for axis in range(-max(map(len, shapes)), 0):
            met = frozenset(shape[axis] for shape in shapes if -axis <= len(shape)) - {1}
            # Of two open sides, either may be 1.
            sides.append(self._by_origin[met] if len(met) > 1 else next(iter(met), 1))
        return sides

    def _shifted(self, side: Side, by: int, stride: int = 1) -> Side:
        return side if (by, stride) == (0, 1) else self._by_origin[side, by, stride]

    def _windows(self, sides: Sequence[Side], attrs: dict[str, Any]) -> list[Side | None]:
        rank = len(sides)
        if attrs.get("ceil_mode") or attrs.get("auto_pad", "NOTSET") != "NOTSET":
            return [None] * rank
        strides, dilations = (attrs.get(name, [1] * rank) for name in ("strides", "dilations"))
        pads, kernel = attrs.get("pads", []), attrs["kernel_shape"]
        return [
            self._shifted(side, sum(pads[i::rank]) - (kernel[i] - 1) * dilations[i], strides[i])
            for i, side in enumerate(sides)
        ]


def _times(side: Side, factor: Side | float) -> Side | None:
    if isinstance(factor, float):
        return None if factor % 1 else side * int(factor)
    return side * factor


def _without(
    sides: Sequence[Side], axes: Sequence[int], instead: Sequence[Side | None]
) -> list[Side | None]:
    gone = {axis % len(sides) for axis in axes}
    return [new for i, side in enumerate(sides) for new in (instead if i in gone else [side])]
