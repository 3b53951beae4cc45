"""Checks of a compiled network's answers, on one made-up input."""

import numpy as np

from deploy.backend import probe
from deploy.backend.deviation import deviation, tolerance, with_rounded_weights
from deploy.backend.openvino_api import Config, cause_of, core, ops, ov
from deploy.backend.precisions import advice, precision_of
from deploy.backend.queries import in_their_order, ranked_counts
from deploy.backend.settings import F32, Settings
from deploy.backend.stages.base import Stage
from deploy.backend.surgery import is_quantised, model_of
from deploy.errors import DeviceError

_MOST_INT8_ERROR = 0.05
# Even on a sound device, a precision that does more than this must be asked for.
_MOST_BY_DEFAULT = 0.25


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
    exact = core().compile_model(graph, "CPU", config | F32 | {"LP_TRANSFORMS_MODE": False})
    return exact if wants_exact or probe.disagreement(compiled, exact) > _MOST_INT8_ERROR else None


def try_out(device: str) -> str:
    """Run one small convolution, and compare with NumPy. Gives the device's own precision."""
    weights = np.random.default_rng(0).normal(size=(16, 16)).astype(np.float32)
    x = ops.parameter([1, 16, 32, 32], np.float32)
    y = ops.relu(ops.convolution(x, weights[..., None, None], [1, 1], [0, 0], [0, 0], [1, 1]))
    try:
        compiled = core().compile_model(model_of([y], [x]), device, Settings().for_device(device))
        request = probe.primed(compiled)
        precision = precision_of(compiled)
    except RuntimeError as error:
        raise DeviceError(cause_of(error)) from error
    expected = np.einsum("kc,nchw->nkhw", weights, request.input_tensors[0].data).clip(0)
    if probe.difference(probe.outputs_of(request), [expected]) > 0.05:
        raise DeviceError("It gives wrong answers.")
    return precision
