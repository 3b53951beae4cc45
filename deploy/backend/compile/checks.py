"""Check a device's answers on a made-up input: how far off they are, and how far they may be."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from deploy.backend import probe
from deploy.backend.devices.precisions import advice, precision_of
from deploy.backend.devices.settings import F32
from deploy.backend.graph.editing import constant_of, is_quantised, substitute
from deploy.backend.graph.raw_scores import FEWEST_SCORES
from deploy.backend.openvino_api import Config, core, ops, ov
from deploy.backend.probe import in_their_order, ranked_counts
from deploy.backend.stages.base import Stage
from deploy.errors import DeviceError

WITHOUT_INT8_KERNELS = F32 | {"LP_TRANSFORMS_MODE": False}
_MOST_INT8_ERROR = 0.05
# Even on a sound device, a precision that does more than this must be asked for.
_MOST_BY_DEFAULT = 0.25


class Tolerance(NamedTuple):
    """docs/devices.md has what sound and faulty devices measure."""

    significant_bits: int
    always_allowed: float
    margin: int  # times the sensitivity
    never_allowed: float  # outputs that have nothing to do with the right ones are about 1 off


RULES = {
    "f32": Tolerance(20, 0.01, 4, 0.5),
    "f16": Tolerance(11, 0.1, 24, 0.5),  # a GPU also adds up in f16
    "bf16": Tolerance(8, 0.1, 4, 1.0),
    "int8": Tolerance(8, 0.25, 4, 1.0),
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


def check_against_cpu(
    stage: Stage, graph: ov.Model, compiled: ov.CompiledModel, device: str, is_default: bool
) -> float:
    """Gives the deviation of its scores. `is_default`: the user did not choose the precision."""
    precision, expected = precision_of(compiled), _answers_on_cpu(stage, graph)
    kind = "int8" if is_quantised(graph) else precision

    def off_by(found: list[np.ndarray]) -> float:
        return deviation(
            in_their_order(found, expected, ranked_counts(graph)), expected, len(stage.score_names)
        )

    def sensitivity() -> float:
        return off_by(_answers_on_cpu(stage, with_rounded_weights(graph, kind)))

    # A plugin that mixes requests up is right on the first.
    _earlier = probe.primed(compiled, stage.takes_picture, seed=1)
    found = off_by(_answers(stage, compiled))
    allowed = tolerance(kind, found, sensitivity)
    allowed = min(allowed, _MOST_BY_DEFAULT) if is_default else allowed
    if found > allowed:
        fault = f"its scores are {found:.0%} from the CPU's in f32, where {allowed:.0%} is allowed"
        raise DeviceError(
            f"{device} gives wrong answers for this model in {precision}: "
            f"{fault if np.isfinite(found) else 'they hold NaN or infinity'}. "
            f"{advice(device, precision)}"
        )
    return found


def _answers(stage: Stage, compiled: ov.CompiledModel) -> list[np.ndarray]:
    request = probe.primed(compiled, stage.takes_picture)
    return [tensor.data.copy() for tensor in request.output_tensors]


def _answers_on_cpu(stage: Stage, graph: ov.Model) -> list[np.ndarray]:
    return _answers(stage, core().compile_model(graph, "CPU", F32))


def exact_if_inexact(
    graph: ov.Model, compiled: ov.CompiledModel, config: Config, wants_exact: bool
) -> ov.CompiledModel | None:
    """Paddle's quantised models use all 8 bits, which overflows the INT8 kernels without VNNI."""
    exact = core().compile_model(graph, "CPU", config | WITHOUT_INT8_KERNELS)
    if wants_exact or probe.difference(*map(probe.answers, (compiled, exact))) > _MOST_INT8_ERROR:
        return exact
    return None


def agree(opened: ov.CompiledModel, static: ov.CompiledModel) -> bool:
    """Whether an open INT8 network gives what the same network gives at one size."""
    request = probe.primed(static, is_picture=True)
    found = opened.create_infer_request().infer([x.data for x in request.input_tensors])
    pairs = zip(static.outputs, found.values(), request.output_tensors, strict=True)
    errors = (_error(a, b.data, True) for port, a, b in pairs if port.partial_shape.is_static)
    return max(errors, default=0) <= RULES["int8"].always_allowed
