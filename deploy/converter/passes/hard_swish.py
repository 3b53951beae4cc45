"""Recognise hard-swish, which opset 10 and Paddle 1.x both spell out."""

from deploy.converter.graph.builder import Graph, Tensor
from deploy.converter.passes.hard_sigmoid import spelled_out
from deploy.converter.passes.patterns import Match, Pattern, constant, one_of, op, tensor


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
PATTERN = one_of(op("Mul", _X, _GATE), _sixth_of(op("Mul", _X, _RAMP)))


def replacement(g: Graph, match: Match) -> Tensor:
    x = match.tensors["x"]
    y = x * spelled_out(x, alpha=1 / 6, beta=0.5)
    g.stands_for("hard_swish", [x], y)
    return y
