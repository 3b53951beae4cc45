"""Everyday operations that opset 10 lacks, or has only for some types."""

from collections.abc import Callable, Sequence
from functools import reduce
from operator import mul
from typing import Any

from deploy import limits
from deploy.converter.graph.builder import END, Tensor
from deploy.converter.graph.shapes import describe
from deploy.errors import unsupported


def where(condition: Tensor, a: Any, b: Any) -> Tensor:
    if isinstance(a, Tensor) and a.dtype == bool:
        return (condition & a) | (~condition & b)
    if isinstance(a, Tensor) and a.dtype.name not in ("float32", "int32", "int64"):
        # ONNX Runtime has no Where for the other types.
        wide = (condition.graph.tensor(x).cast("int64") for x in (a, b))
        return condition.graph.Where(condition, *wide).cast(a.dtype)
    return condition.graph.Where(condition, a, b)


def maximum(a: Tensor, b: Any) -> Tensor:
    return a.graph.Max(a, b) if a.is_float else where(a > b, a, b)


def minimum(a: Tensor, b: Any) -> Tensor:
    return a.graph.Min(a, b) if a.is_float else where(a < b, a, b)


def clipped(x: Tensor, last: Tensor) -> Tensor:
    """To between 0 and a scalar."""
    if last.value is None:
        return x.graph.Min(x.graph.Relu(x), last)
    return x.graph.Clip(x, min=0.0, max=float(last.value))


def is_number(x: Tensor) -> Tensor:
    """NaN fails both comparisons. Unlike IsNaN, they are on every device."""
    return (x < 1) | (x > 0)


def unless_nan(holds: Tensor, *operands: Tensor) -> Tensor:
    """A comparison that is written as a negation must still be false for NaN."""
    for x in operands:
        if x.is_float and (x.value is None or not is_number(x).constant.all()):
            holds = holds & is_number(x)
    return holds


def equal(a: Tensor, b: Tensor) -> Tensor:
    return unless_nan(~((a < b) | (a > b)), a, b) if a.is_float else a.graph.Equal(a, b)


def round_half_away(x: Tensor) -> Tensor:
    return x.graph.Floor(x.graph.Abs(x) + 0.5) * x.graph.Sign(x)


def round_half_even(x: Tensor) -> Tensor:
    below = x.graph.Floor(x)
    rest, is_odd = x - below, below > x.graph.Floor(below * 0.5) * 2
    return below + ((rest > 0.5) | (~(rest < 0.5) & is_odd)).cast("float32")


def wrapped(indices: Tensor, length: Any) -> Tensor:
    """Opset 10 has no negative indices."""
    return where(indices < 0, indices + length, indices)


def stack(parts: Sequence[Tensor], axis: int) -> Tensor:
    axis %= parts[0].rank + 1
    return parts[0].graph.concat([part.unsqueeze(axis) for part in parts], axis)


def expand(x: Tensor, sides: Sequence[int | Tensor]) -> Tensor:
    """Broadcast against a shape."""
    own = (1,) * (len(sides) - x.rank) + x.shape
    asked = [1] * (x.rank - len(sides)) + [s if isinstance(s, int) else None for s in sides]
    shape = tuple(
        new if old == 1 else old or (None if new == 1 else new)
        for old, new in zip(own, asked, strict=True)
    )
    if x.is_sized:  # an open side may be 1, too
        pairs = zip(range(-1, -x.rank - 1, -1), sides[::-1], strict=False)
        is_idle = all(x.has_side(i, s) or s == 1 or x.shape[i] not in (1, None) for i, s in pairs)
    else:
        is_idle = 1 not in (old for old, s in zip(own, asked, strict=True) if s is None)
    if shape == x.shape and is_idle:
        return x
    limits.check_tensor_size(shape)
    return x.graph.Expand(x, x.graph.vector(sides), gives=shape)


def sides_of(x: Tensor) -> list[int | Tensor]:
    return x.graph.Shape(x).entries()


def side_of(x: Tensor, axis: int) -> Tensor:
    """As an int64 scalar."""
    return x.length(axis).reshape()


def product(sides: Sequence[int | Tensor]) -> int | Tensor:
    return reduce(mul, sides, 1)


def running(
    x: Tensor, axis: int, combine: Callable[[Tensor, Tensor], Tensor], keys: Tensor | None = None
) -> Tensor:
    """Running totals, in steps that double. With sorted keys, each new key starts afresh."""
    axis, reach = x.axis(axis), 1
    while reach < x.side(axis):
        later = x.slice(axis, reach, END)
        joined = combine(x.slice(axis, 0, -reach), later)
        if keys is not None:
            is_same = equal(keys.slice(axis, 0, -reach), keys.slice(axis, reach, END))
            joined = where(is_same, joined, later)
        x, reach = x.graph.concat([x.slice(axis, 0, reach), joined], axis), reach * 2
    return x


def top_k(x: Tensor, k: int | Tensor | None = None, axis: int = -1) -> tuple[Tensor, Tensor]:
    """The k largest, or all, in falling order with their positions. k is cut to the length."""
    g, axis = x.graph, x.axis(axis)
    count = x.length(axis) if k is None else minimum(x.length(axis), g.vector([k]))
    side = None if count.value is None else int(count.value[0])
    shape = (*x.shape[:axis], side, *x.shape[axis + 1 :])
    values, indices = g.apply("TopK", [x.cast("float32"), count], {"axis": axis}, 2, gives=shape)
    return values.cast(x.dtype), indices


def argsort(keys: Tensor) -> Tensor:
    """The order that makes a vector of distinct whole numbers rise."""
    return top_k(-keys.cast("float32"))[1]


def choose(condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """`a if condition else b`, where the two may differ in shape."""
    g, condition = condition.graph, condition.cast("bool").reshape()
    if a is b:
        return a
    if a.is_static and b.is_static and (a.shape == b.shape or a.size == b.size == 1):
        return where(condition, a, b.cast(a.dtype).reshape(*a.shape))
    if a.rank != b.rank:
        raise unsupported(f"a branch between {describe(a.shape)} and {describe(b.shape)}")
    if a.shape[1:] != b.shape[1:] or None in a.shape[1:]:
        shape = tuple(x if x == y else None for x, y in zip(a.shape, b.shape, strict=True))
        entries = choose(condition, a.reshape(-1), b.reshape(-1))
        return g.Reshape(entries, where(condition, g.Shape(a), g.Shape(b)), gives=shape)
    both = g.concat([a, b.cast(a.dtype)], 0)
    start = where(condition, g.vector([0]), a.length())
    return both.slice(0, start, where(condition, a.length(), both.length()))
