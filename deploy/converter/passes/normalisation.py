"""L2 normalisation, which models spell in many ways."""

import numpy as np

from deploy.converter.graph.builder import Graph, Tensor
from deploy.converter.passes.patterns import (
    Pattern,
    PatternMatch,
    constant,
    one_of,
    op,
    replaces,
    tensor,
)


def _at_least(value: Pattern, name: str) -> Pattern:
    return one_of(op("Max", value, constant(name)), op("Clip", value, name=name), value)


def _broadcast(value: Pattern) -> Pattern:
    """The summed axes put back, or broadcast by hand."""
    once = one_of(op("Unsqueeze", value, name="kept"), op("Reshape", value, name="kept"), value)
    return one_of(op("Expand", once), once)


_X = tensor("x")
_SQUARE = one_of(op("Mul", _X, _X), op("Pow", _X, constant(equal_to=2)))
_SUM = _broadcast(op("ReduceSum", _SQUARE, name="sum"))
_GUARDED = one_of(op("Add", _SUM, constant("added")), _at_least(_SUM, "least_sum"))
_ROOT = one_of(op("Sqrt", _GUARDED), op("Pow", _GUARDED, constant(equal_to=0.5)))
_LENGTH = _broadcast(_at_least(_broadcast(_ROOT), "least_length"))
_INVERSE = one_of(
    op("Reciprocal", _LENGTH),
    op("Div", constant(equal_to=1), _LENGTH),
    op("Pow", _GUARDED, constant(equal_to=-0.5)),
)
_L2_NORMALISATION = one_of(op("Div", _X, _LENGTH), op("Mul", _X, _broadcast(_INVERSE)))


@replaces(_L2_NORMALISATION)
def recognise_l2_normalisation(g: Graph, match: PatternMatch) -> Tensor | None:
    """Write the one spelling that OpenVINO fuses."""
    found, x = match.tensors, match.tensors["x"]
    axes = sorted(x.axis(axis) for axis in match.node("sum").attrs.get("axes", range(x.rank)))
    kept = tuple(1 if axis in axes else side for axis, side in enumerate(x.shape))
    summed = found.get("kept", found["sum"]).shape
    if (1,) * (x.rank - len(summed)) + summed != kept:
        return None

    guards = {
        name: _number(found[name])
        for name in ("added", "least_sum", "least_length")
        if name in found
    }
    if "least_length" in guards:
        guards["least_length"] **= 2
    epsilon = max(guards.values(), default=0.0)
    is_usable = all(e == 0 or e >= np.finfo(np.float32).tiny for e in guards.values())
    if not is_usable or ("added" in guards and len(guards) > 1):
        return None

    mode = "max" if guards and "added" not in guards else "add"
    total = g.ReduceSum(g.Pow(x, 2), axes=axes, keepdims=1)
    y = x / g.Sqrt(g.Max(total, epsilon) if mode == "max" else g.Add(total, epsilon))
    g.stands_for("normalize_l2", [x], y, axes=axes, epsilon=epsilon, mode=mode)
    return y


def _number(guard: Tensor) -> float:
    """A guard's epsilon, or NaN if it is more than one lower bound."""
    if clip := guard.made_by("Clip"):
        is_one_sided = clip.attrs.get("max", np.inf) >= np.finfo(np.float32).max
        return float(clip.attrs.get("min", 0)) if is_one_sided else np.nan
    values = np.unique(guard.constant)
    return float(values[0]) if len(values) == 1 and values[0] >= 0 else np.nan
