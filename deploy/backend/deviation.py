"""How far a device's outputs are from the CPU's in f32, and how far a sound device may be.

Some networks magnify rounding a hundred times more than others, so no one figure tells a sound
device from a faulty one. A model's own sensitivity is measured, by rounding its weights.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from deploy.backend.openvino_api import ops, ov
from deploy.backend.scores import FEWEST_SCORES
from deploy.backend.surgery import constant_of, substitute


class Rule(NamedTuple):
    """docs/devices.md has what sound and faulty devices measure."""

    significant_bits: int
    always_allowed: float
    margin: int  # times the sensitivity
    never_allowed: float  # outputs that have nothing to do with the right ones are about 1 off


RULES = {
    "f32": Rule(20, 0.01, 4, 0.5),
    "f16": Rule(11, 0.1, 24, 0.5),  # a GPU also adds up in f16
    "bf16": Rule(8, 0.1, 4, 1.0),
    "int8": Rule(8, 0.25, 4, 1.0),
}


def deviation(found: Sequence[np.ndarray], expected: Sequence[np.ndarray], scores: int) -> float:
    """The worst of a graph's outputs, the last of which are its raw `scores`."""
    first_raw = len(found) - scores
    pairs = enumerate(zip(found, expected, strict=True))
    return max(_error(ours, theirs, place >= first_raw) for place, (ours, theirs) in pairs)


def _error(ours: np.ndarray, theirs: np.ndarray, is_raw: bool) -> float:
    """The root-mean-square error against the standard deviation, or the labels that differ."""
    if ours.shape != theirs.shape or not (np.isfinite(ours).all() and np.isfinite(theirs).all()):
        return np.inf
    if theirs.dtype.kind != "f" or not theirs.size:
        return float(np.sum(ours != theirs) / max(theirs.size, 1))
    theirs = theirs.astype(np.float64)
    # Probabilities, and a few logits, are on a scale of 1 however small one picture leaves them.
    least = 1e-3 if is_raw and theirs.size >= FEWEST_SCORES else 1
    # Rounding grows with the values, even where they are all much the same.
    scale = max(theirs.std(), abs(theirs.mean()) / 4, least)
    return float(np.sqrt(np.mean((ours - theirs) ** 2)) / scale)


def tolerance(precision: str, found: float, sensitivity: Callable[[], float]) -> float:
    """The sensitivity costs a compilation, and is measured only if it could matter."""
    rule = RULES[precision]
    if not rule.always_allowed < found < np.inf:
        return rule.always_allowed
    return min(max(rule.always_allowed, rule.margin * sensitivity()), rule.never_allowed)


def with_rounded_weights(graph: ov.Model, precision: str) -> ov.Model:
    rounded, steps = graph.clone(), np.float32(2 ** RULES[precision].significant_bits)
    for output in [output for node in rounded.get_ops() for output in node.outputs()]:
        # Scalars and vectors may be sizes and scales, which a device keeps exact.
        if (weights := constant_of(output)) is not None and weights.ndim > 1:
            fraction, exponent = np.frexp(weights)
            coarse = np.ldexp(np.round(fraction * steps) / steps, exponent)
            substitute(output, ops.constant(coarse).output(0))
    return rounded
