"""Checks of a compiled network's answers, on one made-up input."""

import numpy as np

from deploy.backend import probe
from deploy.backend.openvino_api import Config, cause_of, core, ops, ov
from deploy.backend.settings import F32
from deploy.backend.surgery import model_of
from deploy.errors import DeviceError

# f16 and INT8 move a network's outputs by a few hundredths of their range; garbage, by all of it.
_MOST_DEVICE_ERROR = 0.25
_MOST_INT8_ERROR = 0.05


def check_against_cpu(
    graph: ov.Model, compiled: ov.CompiledModel, device: str, is_picture: bool
) -> None:
    error = probe.disagreement(compiled, core().compile_model(graph, "CPU", F32), is_picture)
    if error > _MOST_DEVICE_ERROR:
        raise DeviceError(
            f"{device} gives wrong answers for this model: its output differs from the CPU's by "
            f"{error:.0%} of the range. Try --precision f32, a newer driver, or --device CPU."
        )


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
        compiled = core().compile_model(model_of([y], [x]), device)
        request = probe.primed(compiled)
        precision = precision_of(compiled)
    except RuntimeError as error:
        raise DeviceError(cause_of(error)) from error
    expected = np.einsum("kc,nchw->nkhw", weights, request.input_tensors[0].data).clip(0)
    if probe.difference(probe.outputs_of(request), [expected]) > 0.05:
        raise DeviceError("It gives wrong answers.")
    return precision


def precision_of(compiled: ov.CompiledModel) -> str:
    return str(compiled.get_property("INFERENCE_PRECISION_HINT").get_type_name())
