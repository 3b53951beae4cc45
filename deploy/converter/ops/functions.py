"""Element-wise functions that opset 10 has to spell out, and tests for NaN and infinity."""

import math

import numpy as np

from deploy.converter.graph import compose
from deploy.converter.graph.builder import Graph, Tensor
from deploy.converter.ops.registry import lowers

_LARGEST = float(np.finfo(np.float32).max)
_NEAR_ZERO = 0.03  # below it, a sum with 1 loses more digits than a series of four terms


@lowers("isnan")
def isnan(g: Graph, x: Tensor) -> Tensor:
    return ~compose.is_number(x.cast("float32"))


@lowers("isinf")
def isinf(g: Graph, x: Tensor) -> Tensor:
    return g.Abs(x.cast("float32")) > _LARGEST


@lowers("isfinite")
def isfinite(g: Graph, x: Tensor) -> Tensor:
    return compose.is_number(x.cast("float32")) & ~isinf(g, x)


@lowers("isclose")
def isclose(
    g: Graph, x: Tensor, y: Tensor, rtol: float, atol: float, *, equal_nan: bool = False
) -> Tensor:
    x, y = x.cast("float32"), y.cast("float32")
    gap, allowed = g.Abs(x - y), g.Abs(y) * rtol + atol
    is_close = compose.unless_nan(~(gap > allowed), gap, allowed) | compose.equal(x, y)
    return is_close | (isnan(g, x) & isnan(g, y)) if equal_nan else is_close


@lowers("fmax")
def fmax(g: Graph, x: Tensor, y: Tensor) -> Tensor:
    return compose.where((x > y) | isnan(g, y), x, y)


@lowers("fmin")
def fmin(g: Graph, x: Tensor, y: Tensor) -> Tensor:
    return compose.where((x < y) | isnan(g, y), x, y)


def _has_minus(x: Tensor) -> Tensor:
    """Only its reciprocal tells −0 from 0."""
    return (x < 0) | (x.graph.Reciprocal(x) < 0)


@lowers("copysign")
def copysign(g: Graph, x: Tensor, y: Tensor) -> Tensor:
    return g.Abs(x) * g.Where(_has_minus(y.cast("float32")), -1.0, 1.0).cast(x.dtype)


@lowers("atan2")
def atan2(g: Graph, y: Tensor, x: Tensor) -> Tensor:
    y, x = y.cast("float32"), x.cast("float32")
    rise, run = g.Abs(y), g.Abs(x)
    # 0/0 counts as 0, and ∞/∞ as 1.
    slope = g.Where(compose.equal(rise, run), (run > 0).cast("float32"), rise / run)
    angle = g.Atan(slope)
    return copysign(g, g.Where(_has_minus(x), math.pi - angle, angle), y)


@lowers("trunc")
def trunc(g: Graph, x: Tensor) -> Tensor:
    return g.Where(x < 0, g.Ceil(x), g.Floor(x)) if x.is_float else x


@lowers("log2")
def log2(g: Graph, x: Tensor) -> Tensor:
    return _logarithm(x.cast("float32"), 2)


@lowers("log10")
def log10(g: Graph, x: Tensor) -> Tensor:
    return _logarithm(x.cast("float32"), 10)


def _logarithm(x: Tensor, base: int) -> Tensor:
    """Whole at the base's powers, since its floor often chooses a level of a pyramid."""
    g = x.graph
    rough = g.Log(x) / math.log(base)
    whole = g.Floor(rough + 0.5)
    return g.Where(compose.equal(g.Pow(g.tensor(float(base)), whole), x), whole, rough)


@lowers("log1p")
def log1p(g: Graph, x: Tensor) -> Tensor:
    x = x.cast("float32")
    series = x * (1 - x * (1 / 2 - x * (1 / 3 - x / 4)))
    return g.Where(g.Abs(x) < _NEAR_ZERO, series, g.Log(x + 1))


@lowers("expm1")
def expm1(g: Graph, x: Tensor) -> Tensor:
    x = x.cast("float32")
    series = x * (1 + x * (1 / 2 + x * (1 / 6 + x / 24)))
    return g.Where(g.Abs(x) < _NEAR_ZERO, series, g.Exp(x) - 1)


@lowers("logit")
def logit(g: Graph, x: Tensor, *, eps: float = 1e-6) -> Tensor:
    share = g.Clip(x, min=eps, max=1 - eps) if eps else x
    return g.Log(share / (1 - share))


@lowers("lerp")
def lerp(g: Graph, x: Tensor, y: Tensor, weight: Tensor) -> Tensor:
    return x + (y - x) * weight
