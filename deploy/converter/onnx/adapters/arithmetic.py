"""Element-wise operators, reductions and products."""

import functools
import math
from collections.abc import Callable

import numpy as np
from onnx import helper

from deploy.converter.graph import compose
from deploy.converter.graph.builder import END, Graph, Tensor
from deploy.converter.graph.sides import OpenSide
from deploy.converter.onnx.adapters.registry import adapts
from deploy.converter.ops import LOWERINGS, activation, arithmetic, constants, matrices
from deploy.converter.ops.reduction import reduce
from deploy.converter.ops.registry import Sizes
from deploy.errors import unsupported
from deploy.geometry.overlap import just_above

# Where Paddle has the same operator, its lowering serves.
for _op, _name in {
    "GreaterOrEqual": "greater_equal",
    "LessOrEqual": "less_equal",
    "HardSwish": "hardswish",
    "Mish": "mish",
    "Identity": "assign",
    "Tile": "tile",
    "Flatten": "flatten_to_matrix",
    "Round": "round",
    "CumSum": "cumsum",
    "GatherElements": "take_along_axis",
    "GatherND": "gather_nd",
}.items():
    adapts(_op)(LOWERINGS[_name])
adapts("Range")(constants.arange)
adapts("Softmax", since=13)(activation.softmax)
adapts("LogSoftmax", since=13)(activation.log_softmax)


def _adapt_binary(op: str, name: str) -> None:
    @adapts(op)
    def binary(g: Graph, a: Tensor, b: Tensor, *, broadcast: int = 0, axis: int = -1) -> Tensor:
        return LOWERINGS[name](g, a, b, axis=axis).cast(a.dtype)


def _adapt_variadic(op: str, combine: Callable[[Tensor, Tensor], Tensor]) -> None:
    @adapts(op)
    def variadic(g: Graph, *xs: Tensor) -> Tensor:
        result = functools.reduce(combine, xs)
        return result / len(xs) if op == "Mean" else result


def _adapt_reduction(
    op: str, kind: str, before: Callable[[Tensor], Tensor], after: str | None = None
) -> None:
    @adapts(op)
    def reduction(
        g: Graph,
        x: Tensor,
        axes: list[int] | None = None,
        *,
        keepdims: bool = True,
        noop_with_empty_axes: bool = False,
    ) -> Tensor:
        y = before(x)
        y = y if noop_with_empty_axes and not axes else reduce(kind, y, axes, keepdims)
        return g.apply(after, [y])[0] if after else y


def _adapt_flattening(op: str) -> None:
    @adapts(op)
    def before_13(g: Graph, x: Tensor, *, axis: int = 1) -> Tensor:
        return g.apply(op, [x], {"axis": x.axis(axis)})[0]


for _op, _name in {
    "Add": "add",
    "Sub": "subtract",
    "Mul": "multiply",
    "Div": "divide",
    "Pow": "elementwise_pow",
}.items():
    _adapt_binary(_op, _name)
_adapt_variadic("Sum", Tensor.__add__)
_adapt_variadic("Mean", Tensor.__add__)
_adapt_variadic("Max", compose.maximum)
_adapt_variadic("Min", compose.minimum)
for _op in ("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceProd"):
    _adapt_reduction(_op, _op, lambda x: x)
_adapt_reduction("ReduceL1", "ReduceSum", lambda x: x.graph.Abs(x))
_adapt_reduction("ReduceL2", "ReduceSum", lambda x: x * x, "Sqrt")
_adapt_reduction("ReduceSumSquare", "ReduceSum", lambda x: x * x)
_adapt_flattening("Softmax")
_adapt_flattening("LogSoftmax")


@adapts("Equal")
def equal(g: Graph, a: Tensor, b: Tensor) -> Tensor:
    if a.symbolic is not None and b.value is not None and (b.value < 0).all():
        # PyTorch asks which entries of a shape are −1, and no open side is.
        entries = [0 if getattr(x, "read_from", None) else x for x in a.symbolic.ravel()]
        if not any(isinstance(x, OpenSide) for x in entries):
            a = g.tensor(np.reshape(entries, a.dims), a.dtype)
    return compose.equal(a, b) if a.is_float else LOWERINGS["equal"](g, a, b)


@adapts("Where")
def where(g: Graph, condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    is_shape = a.symbolic is not None or b.symbolic is not None
    if is_shape and condition.value is not None and a.shape == b.shape == condition.shape:
        # Gathering keeps the entries that are known.
        places = np.arange(a.size).reshape(a.dims) + a.size * ~condition.value
        return g.concat([a.reshape(-1), b.reshape(-1)], 0).take(places)
    return compose.where(condition, a, b)


@adapts("Cast")
def cast(g: Graph, x: Tensor, *, to: int, saturate: int = 1) -> Tensor:
    dtype = helper.tensor_dtype_to_np_dtype(to)
    if dtype.kind not in "biuf" or dtype.name.startswith("float8"):
        raise unsupported(f"the type {dtype}")
    return x.cast(dtype)


@adapts("CastLike")
def cast_like(g: Graph, x: Tensor, like: Tensor, *, saturate: int = 1) -> Tensor:
    return x.cast(like.dtype)


@adapts("Clip")
def clip(
    g: Graph, x: Tensor, min: float | Tensor = -math.inf, max: float | Tensor = math.inf
) -> Tensor:
    return arithmetic.clip(g, x, min, max)


@adapts("Mod")
def mod(g: Graph, a: Tensor, b: Tensor, *, fmod: int = 0) -> Tensor:
    if a.is_float and not fmod:
        raise unsupported("fmod=0 on floats")
    return g.Mod(a, b, fmod=fmod)


@adapts("Scale")
def scale(g: Graph, x: Tensor, *, scale: float = 1.0) -> Tensor:
    return x * scale


@adapts("Gemm")
def gemm(
    g: Graph,
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: bool = False,
    transB: bool = False,
    broadcast: int = 0,
) -> Tensor:
    product = matrices.matmul(g, a, b, transpose_x=transA, transpose_y=transB, alpha=alpha)
    return product if c is None else product + c * beta


@adapts("TopK")
def top_k(
    g: Graph, x: Tensor, k: Sizes, *, axis: int = -1, largest: bool = True, sorted: bool = True
) -> tuple[Tensor, Tensor]:
    if x.dtype.kind == "u":
        raise unsupported(f"ranking {x.dtype}")
    return LOWERINGS["topk"](g, x, k, axis=axis, largest=largest)


@adapts("NonMaxSuppression")
def non_max_suppression(
    g: Graph,
    boxes: Tensor,
    scores: Tensor,
    most: int = 0,
    overlap: float = 0.0,
    least: float = float(np.finfo(np.float32).min),
    *,
    center_point_box: int = 0,
) -> Tensor:
    limits = [min(most, END)], [just_above(overlap)], [least]
    return g.NonMaxSuppression(
        boxes, scores, *limits, center_point_box=center_point_box, gives=(None, 3)
    )
