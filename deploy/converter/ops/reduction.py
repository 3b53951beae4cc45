"""Reductions and ranking."""

import math
from collections.abc import Callable, Sequence
from functools import wraps
from operator import add, mul
from typing import Any

from deploy import limits
from deploy.converter.graph import compose
from deploy.converter.graph.builder import Graph, Tensor
from deploy.converter.ops.indexing import flip
from deploy.converter.ops.padding import pad_axes
from deploy.converter.ops.registry import Sizes, lowers
from deploy.converter.paddle.program import DTYPES

_REDUCTIONS = {
    "sum": "ReduceSum",
    "mean": "ReduceMean",
    "mean_all": "ReduceMean",
    "max": "ReduceMax",
    "min": "ReduceMin",
    "prod": "ReduceProd",
    "amax": "ReduceMax",
    "amin": "ReduceMin",
}


def reduce(op: str, x: Tensor, axes: Sequence[int] | None, keepdim: bool) -> Tensor:
    if x.rank == 0:
        return x
    attrs = {"axes": sorted(map(x.axis, axes or range(x.rank))), "keepdims": int(keepdim)}
    return x.graph.apply(op, [x], attrs)[0]


def _register(name: str, op: str) -> None:
    @lowers(name)
    def reduction(
        g: Graph,
        x: Tensor,
        axis: list[int] | None = None,
        *,
        keepdim: bool = False,
        keep_dim: bool = False,
        reduce_all: bool = False,
        dtype: str = "",
        out_dtype: int = -1,
    ) -> Tensor:
        if target := DTYPES.get(out_dtype, dtype if dtype in DTYPES.values() else None):
            x = x.cast(target)
        elif op == "ReduceSum" and not x.is_float:
            x = x.cast("int64")
        return reduce(op, x, None if reduce_all else axis, keepdim or keep_dim)


for _name, _op in _REDUCTIONS.items():
    _register(_name, _op)


@lowers("any")
def any_(
    g: Graph,
    x: Tensor,
    axis: list[int] | None = None,
    *,
    keepdim: bool = False,
    reduce_all: bool = False,
    out_dtype: int = -1,
) -> Tensor:
    return (
        reduce("ReduceMax", x.cast("bool").cast("float32"), None if reduce_all else axis, keepdim)
        > 0
    )


@lowers("all")
@wraps(any_, assigned=())
def all_(g: Graph, x: Tensor, **settings: Any) -> Tensor:
    return ~any_(g, ~x.cast("bool"), **settings)


@lowers("cumsum")
def cumsum(
    g: Graph,
    x: Tensor,
    axis: int = -1,
    *,
    flatten: bool = False,
    exclusive: bool = False,
    reverse: bool = False,
) -> Tensor:
    x, axis = (x.reshape(-1), 0) if flatten else (x, axis)
    return _accumulated(x, axis, add, 0, exclusive, reverse)


@lowers("cumprod")
def cumprod(
    g: Graph, x: Tensor, *, dim: int, exclusive: bool = False, reverse: bool = False
) -> Tensor:
    return _accumulated(x, dim, mul, 1, exclusive, reverse)


def _accumulated(
    x: Tensor,
    axis: int,
    combine: Callable[[Tensor, Tensor], Tensor],
    neutral: int,
    exclusive: bool,
    reverse: bool,
) -> Tensor:
    g, y = x.graph, x.reshape(1) if x.rank == 0 else x
    flipped = [axis] if reverse else []
    y = flip(g, y if y.dtype.itemsize >= 4 else y.cast("int32"), axis=flipped)
    if exclusive:
        pairs = [(1, 0) if each == y.axis(axis) else (0, 0) for each in range(y.rank)]
        y = pad_axes(g, y, pairs, "constant", float(neutral)).slice(axis, 0, -1)
    y = flip(g, running(y, axis, combine), axis=flipped).cast(x.dtype)
    return y if x.rank else y.reshape()


def running(
    x: Tensor, axis: int, combine: Callable[[Tensor, Tensor], Tensor], keys: Tensor | None = None
) -> Tensor:
    """As `compose.running`. An open axis gets the steps that the longest tensor would need."""
    g, axis = x.graph, x.axis(axis)
    if x.shape[axis] is not None:
        return compose.running(x, axis, combine, keys)
    at, reach = g.positions(x, axis), 1
    while reach * math.prod(side for side in x.shape if side) < limits.TENSOR_ELEMENTS:
        # Slices would be empty in the later steps, which OpenVINO mishandles.
        has_earlier = at > reach - 1
        earlier = (at - reach) * has_earlier.cast("int64")
        joins = has_earlier.unsqueeze(*range(1, x.rank - axis))
        if keys is not None:
            joins = joins & compose.equal(keys.take(earlier, axis), keys)
        x, reach = compose.where(joins, combine(x.take(earlier, axis), x), x), reach * 2
    return x


@lowers("logsumexp")
def logsumexp(
    g: Graph,
    x: Tensor,
    *,
    axis: list[int] | None = None,
    keepdim: bool = False,
    reduce_all: bool = False,
) -> Tensor:
    axes = None if reduce_all else axis
    top = reduce("ReduceMax", x, axes, True)
    y = g.Log(reduce("ReduceSum", g.Exp(x - top), axes, True)) + top
    return y if keepdim else y.squeeze(*axes or range(x.rank))


def _register_position(name: str, op: str) -> None:
    @lowers(name)
    def position(
        g: Graph,
        x: Tensor,
        axis: int = -1,
        *,
        keepdims: bool = False,
        flatten: bool = False,
        dtype: str = "int64",
    ) -> Tensor:
        source = (x.reshape(-1) if flatten else x).cast("float32")
        attrs = {"axis": 0 if flatten else x.axis(axis), "keepdims": int(keepdims)}
        found = g.apply(op, [source], attrs)[0].cast(dtype)
        return found.reshape(*[1] * x.rank) if flatten and keepdims else found


_register_position("argmax", "ArgMax")
_register_position("argmin", "ArgMin")


@lowers("topk")
def topk(
    g: Graph, x: Tensor, k: Sizes, *, axis: int = -1, largest: bool = True, sorted: bool = True
) -> tuple[Tensor, Tensor]:
    values, indices = compose.top_k(x if largest else -x, k[0], axis)
    return values if largest else -values, indices


@lowers("argsort")
def argsort(
    g: Graph, x: Tensor, *, axis: int = -1, descending: bool = False, stable: bool = False
) -> tuple[Tensor, Tensor]:
    values, indices = compose.top_k(x if descending else -x, None, axis)
    return values if descending else -values, indices


@lowers("p_norm")
def p_norm(
    g: Graph,
    x: Tensor,
    *,
    porder: float = 2.0,
    axis: int = -1,
    epsilon: float = 1e-12,  # only its gradient uses this
    keepdim: bool = False,
    asvector: bool = False,
) -> Tensor:
    axes = None if asvector else [axis]
    if porder == 2:
        return g.Sqrt(reduce("ReduceSum", x * x, axes, keepdim))
    if math.isinf(porder):
        return reduce("ReduceMax" if porder > 0 else "ReduceMin", g.Abs(x), axes, keepdim)
    if porder == 0:
        return reduce("ReduceSum", (g.Abs(x) > 0).cast("float32"), axes, keepdim)
    return g.Pow(reduce("ReduceSum", g.Pow(g.Abs(x), porder), axes, keepdim), 1 / porder)


@lowers("dist")
def dist(g: Graph, x: Tensor, y: Tensor, *, p: float = 2.0) -> Tensor:
    return p_norm(g, x - y, porder=p, asvector=True)


@lowers("frobenius_norm")
def frobenius_norm(
    g: Graph,
    x: Tensor,
    axis: list[int],
    *,
    keep_dim: bool = False,
    reduce_all: bool = False,
    out_dtype: int = -1,
) -> Tensor:
    return g.Sqrt(reduce("ReduceSum", x * x, None if reduce_all else axis, keep_dim))
