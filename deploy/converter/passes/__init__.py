"""Rewrites of the finished graph, a rule a file."""

from deploy.converter.graph.builder import Graph
from deploy.converter.passes import (
    fold_affine,
    hard_sigmoid,
    hard_swish,
    l2_normalise,
    merge_pointwise,
)
from deploy.converter.passes.patterns import rewrite


def optimise(g: Graph) -> None:
    for rule in (l2_normalise, hard_swish, fold_affine, merge_pointwise, hard_sigmoid):
        rewrite(g, rule.PATTERN, rule.replacement)
