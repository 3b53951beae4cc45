"""Device names, and which devices a name stands for on this box."""

import os
import re

from deploy.backend.openvino_api import core
from deploy.errors import DeviceError

_ALIASES = {"IGPU": "GPU", "VPU": "NPU"}
_NAME = re.compile(r"(CPU|GPU|NPU|MYRIAD|HDDL)(\.[\w.-]+)?")
_REMOVED = (
    "{} is not in this OpenVINO: the Neural Compute Stick's plugins were removed in 2023.0. The "
    "exported file is plain opset-10 ONNX, so OpenVINO 2022.3 LTS can still take it; `deploy "
    "export --network-only` writes just the static network for that. Today's VPU is the NPU."
)


def family(device: str) -> str:
    return device.partition(".")[0]


def present_devices() -> list[str]:
    return list(core().available_devices)


def full_name(device: str) -> str:
    return str(core().get_property(device, "FULL_DEVICE_NAME")).strip()


def is_automatic(asked: str) -> bool:
    return _normalised(asked) == "AUTO"


def _normalised(asked: str) -> str:
    name = str(asked).strip().upper()
    if name == "AUTO":
        name = os.environ.get("DEPLOY_DEVICE", "").strip().upper() or name
    kind, dot, number = name.partition(".")
    return _ALIASES.get(kind, kind) + dot + number


def candidates(asked: str) -> list[str]:
    """The devices to try in turn. A named device is the only one: there is no silent fallback."""
    name = _normalised(asked)
    if name == "CPU":
        return [name]
    if name != "AUTO" and not _NAME.fullmatch(name):
        raise DeviceError(f"'{name}' is not a device. Choose CPU, GPU, GPU.1, NPU or AUTO.")
    present = present_devices()
    if name == "AUTO":
        # OpenVINO lists other makers' GPUs too, where it is slower than on the CPU.
        gpus = [d for d in present if family(d) == "GPU" and "intel" in full_name(d).lower()]
        return [*gpus, *(d for d in present if family(d) == "NPU"), "CPU"]
    if found := [d for d in present if name in (d.upper(), family(d), f"{d}.0")]:
        return found[:1]
    if family(name) in ("MYRIAD", "HDDL"):
        raise DeviceError(_REMOVED.format(name))
    raise DeviceError(
        f"{name} is not available: OpenVINO sees {', '.join(present)}. `deploy devices` says why."
    )
