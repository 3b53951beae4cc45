"""Element-wise arithmetic and comparisons."""

import math
from collections.abc import Callable

import numpy as np

from deploy.converter.graph import compose
from deploy.converter.graph.builder import Graph, Tensor
from deploy.converter.ops.registry import lowers
from deploy.errors import unsupported

_UNARY = ("abs", "ceil", "floor", "relu", "sign")
# These give floats for whole numbers too.
_REAL = (
    "acos", "acosh", "asin", "asinh", "atan", "atanh", "cos", "cosh", "erf", "exp", "log",
    "reciprocal", "sigmoid", "sin", "sinh", "sqrt", "tan", "tanh",
)  # fmt: skip


def floor_divide(a: Tensor, b: Tensor) -> Tensor:
    return a.graph.Floor(a / b) if a.is_float else (a - a.graph.Mod(a, b)) / b


def power(a: Tensor, b: Tensor) -> Tensor:
    result = a.graph.Pow(a.cast("float32"), b.cast("float32"))
    return result if a.is_float else compose.round_half_away(result).cast(a.dtype)


def _equal(a: Tensor, b: Tensor) -> Tensor:
    """Paddle takes floats within 1e-8 for equal."""
    return compose.equal(a, b) | (a.graph.Abs(a - b) < 1e-8) if a.is_float else compose.equal(a, b)


_BINARY: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "add": lambda a, b: a + b,
    "subtract": lambda a, b: a - b,
    "multiply": lambda a, b: a * b,
    "divide": lambda a, b: a / b,
    "floor_divide": floor_divide,
    "remainder": lambda a, b: a - floor_divide(a, b) * b,
    "elementwise_pow": power,
    "maximum": compose.maximum,
    "minimum": compose.minimum,
    "equal": _equal,
    "not_equal": lambda a, b: ~_equal(a, b),
    "less_than": lambda a, b: a < b,
    "less_equal": lambda a, b: compose.unless_nan(~(a > b), a, b),
    "greater_than": lambda a, b: a > b,
    "greater_equal": lambda a, b: compose.unless_nan(~(a < b), a, b),
    "logical_and": lambda a, b: a.cast("bool") & b.cast("bool"),
    "logical_or": lambda a, b: a.cast("bool") | b.cast("bool"),
    "logical_xor": lambda a, b: a.graph.Xor(a.cast("bool"), b.cast("bool")),
}


def _register_unary(name: str, op: str) -> None:
    @lowers(name)
    def unary(g: Graph, x: Tensor) -> Tensor:
        if op in ("Ceil", "Floor") and not x.is_float:
            return x
        dtype = "float32" if name in _REAL else "bool" if op == "Not" else x.dtype
        return g.apply(op, [x.cast(dtype)])[0]


def _register_binary(name: str, function: Callable[[Tensor, Tensor], Tensor]) -> None:
    @lowers(name)
    def binary(g: Graph, x: Tensor, y: Tensor, *, axis: int = -1) -> Tensor:
        # `axis` says where the operand of lower rank starts among the other's axes.
        rank = max(x.rank, y.rank)
        if axis != -1:
            x, y = (t.unsqueeze(*range(t.rank, rank - axis)) for t in (x, y))
        common = "float32" if x.is_float or y.is_float else np.promote_types(x.dtype, y.dtype)
        if np.dtype(common).itemsize >= 4 or name.startswith("logical"):
            return function(x.cast(common), y.cast(common))
        # Opset 10 has no arithmetic on booleans or bytes.
        result = function(x.cast("int32"), y.cast("int32"))
        return result if result.dtype == bool else result.cast(common)


_register_unary("logical_not", "Not")
for _name in (*_UNARY, *_REAL):
    _register_unary(_name, _name.title())
for _name, _function in _BINARY.items():
    _register_binary(_name, _function)


def _register_bitwise(name: str) -> None:
    @lowers(f"bitwise_{name}")
    def bitwise(g: Graph, x: Tensor, y: Tensor | None = None) -> Tensor:
        """What Python's operators on masks become."""
        if x.dtype != bool:
            raise unsupported(f"the type {x.dtype}")
        return g.apply(name.title(), [x] if y is None else [x, y])[0]


for _name in ("and", "or", "xor", "not"):
    _register_bitwise(_name)


@lowers("square")
def square(g: Graph, x: Tensor) -> Tensor:
    return x * x


@lowers("round")
def round_(g: Graph, x: Tensor) -> Tensor:
    return compose.round_half_even(x) if x.is_float else x


@lowers("rsqrt")
def rsqrt(g: Graph, x: Tensor) -> Tensor:
    return g.Reciprocal(g.Sqrt(x))


@lowers("pow")
def pow_(g: Graph, x: Tensor, y: float = 1.0) -> Tensor:
    return power(x, g.tensor(y))


@lowers("scale")
def scale(
    g: Graph,
    x: Tensor,
    scale: float | Tensor = 1.0,
    *,
    bias: float = 0.0,
    bias_after_scale: bool = True,
) -> Tensor:
    factor = scale.cast(x.dtype) if isinstance(scale, Tensor) else scale
    return x * factor + bias if bias_after_scale else (x + bias) * factor


@lowers("increment")
def increment(g: Graph, x: Tensor, *, value: float = 1.0) -> Tensor:
    return x + value


@lowers("clip")
def clip(
    g: Graph, x: Tensor, low: float | Tensor = -math.inf, high: float | Tensor = math.inf
) -> Tensor:
    limit = float((np.finfo if x.is_float else np.iinfo)(x.dtype).max)
    if x.is_float and not isinstance(low, Tensor) and not isinstance(high, Tensor):
        return g.Clip(x, min=max(float(low), -limit), max=min(float(high), limit))
    for bound, cut in ((low, compose.maximum), (high, compose.minimum)):
        if isinstance(bound, Tensor) or abs(bound) < limit:
            x = cut(x, g.tensor(bound).cast(x.dtype).reshape())
    return x


@lowers("add_n")
def add_n(g: Graph, xs: list[Tensor]) -> Tensor:
    return sum(xs[1:], xs[0])


@lowers("where")
def where(g: Graph, condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return compose.where(condition, x, y)


@lowers("cast")
def cast(g: Graph, x: Tensor, *, dtype: str) -> Tensor:
    return x.cast(dtype)
