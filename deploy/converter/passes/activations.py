"""Hard-swish and hard-sigmoid, in one spelling that every device runs."""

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


def _sixth_of(value: Pattern) -> Pattern:
    return one_of(
        op("Div", value, constant(equal_to=6)), op("Mul", value, constant(equal_to=1 / 6))
    )


_X = tensor("x")
_RAMP = op("Clip", op("Add", _X, constant(equal_to=3)), min=0, max=6)
_GATE = one_of(
    op("HardSigmoid", _X, alpha=1 / 6, beta=0.5),
    op("Clip", op("Add", _sixth_of(_X), constant(equal_to=0.5)), min=0, max=1),
    _sixth_of(_RAMP),
)
_HARD_SWISH = one_of(op("Mul", _X, _GATE), _sixth_of(op("Mul", _X, _RAMP)))


@replaces(_HARD_SWISH)
def recognise_hard_swish(g: Graph, match: PatternMatch) -> Tensor:
    """Opset 10 and Paddle 1.x have no such operator, so they spell it out."""
    x = match.tensors["x"]
    y = x * _hard_sigmoid(x, alpha=1 / 6, beta=0.5)
    g.stands_for("hard_swish", [x], y)
    return y


@replaces(op("HardSigmoid", tensor("x"), name="y"))
def expand_hard_sigmoid(g: Graph, match: PatternMatch) -> Tensor:
    """The Myriad X has no such operator."""
    x, attrs = match.tensors["x"], {"alpha": 0.2, "beta": 0.5} | match.node("y").attrs
    y = _hard_sigmoid(x, **attrs)
    g.stands_for("hard_sigmoid", [x], y, **attrs)
    return y


def _hard_sigmoid(x: Tensor, alpha: float, beta: float) -> Tensor:
    return x.graph.Clip(x * alpha + beta, min=0.0, max=1.0)
