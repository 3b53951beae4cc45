"""The precisions that each device really computes in."""

import logging
from functools import cache

import numpy as np

from deploy.backend.devices.finding import family
from deploy.backend.graph.editing import model_of
from deploy.backend.openvino_api import core, ops, ov
from deploy.errors import DeviceError

log = logging.getLogger(__name__)

HINT = "INFERENCE_PRECISION_HINT"
CAPABILITIES = {"f32": "FP32", "f16": "FP16", "bf16": "BF16"}


def default_of(device: str) -> str:
    """A CPU's own may be bf16, which changes the answers and keeps the kernels from running."""
    return "f32" if device == "CPU" else str(core().get_property(device, HINT).get_type_name())


def precision_of(compiled: ov.CompiledModel) -> str:
    return str(compiled.get_property(HINT).get_type_name())


def has(device: str, precision: str) -> bool:
    """A plugin takes a precision that its device lacks, and quietly runs another."""
    if device == "CPU":
        return precision == "f32" or _cpu_obeys(precision)
    return CAPABILITIES[precision] in core().get_property(device, "OPTIMIZATION_CAPABILITIES")


@cache
def _cpu_obeys(precision: str) -> bool:
    """Its list of capabilities leaves out the bf16 that any CPU with AVX-512 can emulate."""
    x = ops.parameter([1], np.float32)
    compiled = core().compile_model(model_of([ops.relu(x)], [x]), "CPU", {HINT: precision})
    return precision_of(compiled) == precision


def offered_by(device: str) -> list[str]:
    return [precision for precision in CAPABILITIES if has(device, precision)]


def to_ask_of(device: str, wanted: str | None) -> str | None:
    """Never a coarser one than is wanted. None stands for the default."""
    if wanted is None:
        return None if has(device, default_of(device)) else "f32"
    if has(device, wanted):
        return wanted
    if has(device, "f32"):
        log.warning("%s has no %s, so it runs in f32.", device, wanted)
        return "f32"
    raise DeviceError(
        f"{device} computes only in {' or '.join(offered_by(device))}, not in {wanted}. "
        "Leave out --precision, or use --device CPU."
    )


def has_f32(device: str) -> bool:
    """Known without asking, which a device that has failed may not survive."""
    return family(device) in ("CPU", "GPU")


def advice(device: str, precision: str) -> str:
    """What to try after wrong answers."""
    if device == "CPU":
        return (
            "The model's weights may be damaged." if precision == "f32" else "Try --precision f32."
        )
    if has_f32(device) and precision != "f32":
        return "Try --precision f32, a newer driver, or --device CPU."
    return "Try a newer driver, or --device CPU."
