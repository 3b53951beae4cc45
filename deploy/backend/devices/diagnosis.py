"""Which devices work on this box, and why the others do not."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from deploy.backend import probe
from deploy.backend.devices.finding import family, full_name, present_devices
from deploy.backend.devices.precisions import precision_of
from deploy.backend.devices.settings import RuntimeSettings
from deploy.backend.graph.editing import model_of
from deploy.backend.openvino_api import cause_of, core, ops
from deploy.errors import DeviceError

_INTEL = "0x8086"


@dataclass(frozen=True)
class Finding:
    device: str
    status: str  # works, fails, no device node, no permission, no driver, not Intel
    detail: str


@dataclass(frozen=True)
class _Accelerator:
    nodes: str  # a pattern under /dev
    sys_class: str
    kernel: str
    driver: str


_ACCELERATORS = {
    "GPU": _Accelerator(
        "dri/renderD*",
        "drm",
        "enable the iGPU in the firmware and load the i915 or xe module",
        "Intel's OpenCL runtime (intel-opencl-icd; the legacy1 packages for Gen8 to Gen11). On "
        "Linux 6.8 or later, one from before April 2024, such as Debian 12's, also needs "
        "NEOReadDebugKeys=1 OverrideGpuAddressSpace=48 in the environment",
    ),
    "NPU": _Accelerator(
        "accel/accel*",
        "accel",
        "it takes a Core Ultra, Linux 6.6 or later and the intel_vpu module",
        "Intel's NPU driver and compiler (intel-level-zero-npu, intel-driver-compiler-npu), "
        "and Level Zero",
    ),
}


def examine(root: Path = Path("/")) -> list[Finding]:
    """`root` is where /dev and /sys are looked for."""
    present = present_devices()
    missing = [kind for kind in _ACCELERATORS if kind not in map(family, present)]
    return [*map(_try_out, present), *(_explain(kind, root) for kind in missing)]


def _try_out(device: str) -> Finding:
    try:
        precision = try_out(device)
    except DeviceError as error:
        return Finding(device, "fails", f"{error} Update its driver.")
    return Finding(device, "works", f"{full_name(device)}, {precision} by default")


def _explain(kind: str, root: Path) -> Finding:
    accelerator = _ACCELERATORS[kind]
    nodes = sorted((root / "dev").glob(accelerator.nodes))
    if not nodes:
        folder = f"/dev/{Path(accelerator.nodes).parent}"
        return Finding(
            kind,
            "no device node",
            f"Nothing matches /dev/{accelerator.nodes}. In a container, pass --device {folder}. "
            f"On the host, {accelerator.kernel}.",
        )
    ours = [node for node in nodes if _vendor(root, accelerator, node) in (_INTEL, None)]
    if not ours:
        return Finding(kind, "not Intel", f"{nodes[0]} belongs to another maker's device.")
    if not any(os.access(node, os.R_OK | os.W_OK) for node in ours):
        group = ours[0].stat().st_gid
        return Finding(
            kind,
            "no permission",
            f"This user cannot open {ours[0]}. Join group {group} (usermod -aG {group} $USER) and "
            f"log in again; for a container, pass --group-add {group}.",
        )
    return Finding(
        kind,
        "no driver",
        f"{ours[0]} opens, but OpenVINO finds no driver. Install {accelerator.driver}.",
    )


def _vendor(root: Path, accelerator: _Accelerator, node: Path) -> str | None:
    path = root / "sys/class" / accelerator.sys_class / node.name / "device/vendor"
    return path.read_text().strip() if path.is_file() else None


def try_out(device: str) -> str:
    """Run one small convolution, and compare with NumPy. Gives the device's own precision."""
    weights = np.random.default_rng(0).normal(size=(16, 16)).astype(np.float32)
    x = ops.parameter([1, 16, 32, 32], np.float32)
    y = ops.relu(ops.convolution(x, weights[..., None, None], [1, 1], [0, 0], [0, 0], [1, 1]))
    try:
        compiled = core().compile_model(
            model_of([y], [x]), device, RuntimeSettings().for_device(device)
        )
        request = probe.primed(compiled)
        precision = precision_of(compiled)
    except RuntimeError as error:
        raise DeviceError(cause_of(error)) from error
    expected = np.einsum("kc,nchw->nkhw", weights, request.input_tensors[0].data).clip(0)
    if probe.difference([request.output_tensors[0].data], [expected]) > 0.05:
        raise DeviceError("It gives wrong answers.")
    return precision
