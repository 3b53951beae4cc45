"""Optimisation passes over the lowered graph. Each replaces a pattern of nodes."""

from deploy.converter.graph.builder import Graph
from deploy.converter.passes import activations, convolutions, normalisation

_PASSES = (
    normalisation.recognise_l2_normalisation,
    activations.recognise_hard_swish,
    convolutions.fold_affine,
    convolutions.merge_pointwise,
    activations.expand_hard_sigmoid,  # those that were no part of a hard-swish
)


def optimise(g: Graph) -> None:
    for run in _PASSES:
        run(g)
