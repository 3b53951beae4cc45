"""Spell HardSigmoid out, since the Myriad X has no such operator."""

from deploy.converter.graph.builder import Graph, Tensor
from deploy.converter.passes.patterns import Match, op, tensor

PATTERN = op("HardSigmoid", tensor("x"), name="y")


def spelled_out(x: Tensor, alpha: float, beta: float) -> Tensor:
    return x.graph.Clip(x * alpha + beta, min=0.0, max=1.0)


def replacement(g: Graph, match: Match) -> Tensor:
    x, attrs = match.tensors["x"], {"alpha": 0.2, "beta": 0.5} | match.node("y").attrs
    y = spelled_out(x, **attrs)
    g.stands_for("hard_sigmoid", [x], y, **attrs)
    return y
