"""Device names, and which devices a name stands for on this box."""

import os
import re

from deploy.backend.openvino_api import core
from deploy.errors import DeviceError

_ALIASES = {"IGPU": "GPU", "VPU": "NPU"}
_NAME = re.compile(r"(CPU|GPU|NPU|MYRIAD|HDDL)(\.[\w.-]+)?")
_REMOVED = (
    "{} is not in this OpenVINO: the Neural Compute Stick's plugins were removed in 2023.0. "
    "`deploy export --network-only` writes a file that an older one compiles for the stick; "
    "docs/devices.md has the recipe. Today's VPU is the NPU."
)


def family(device: str) -> str:
    return device.partition(".")[0]


def present_devices() -> list[str]:
    return list(core().available_devices)


def full_name(device: str) -> str:
    return str(core().get_property(device, "FULL_DEVICE_NAME")).strip()


def is_automatic(asked: str) -> bool:
    return names_in(asked) == ["AUTO"]


def names_in(asked: str) -> list[str]:
    """Those of a name or a list as it was typed, whether or not they are present."""
    typed = str(asked).strip().upper()
    if typed == "AUTO":
        typed = os.environ.get("DEPLOY_DEVICE", "").strip().upper() or typed
    if typed == "AUTO":
        return [typed]
    parts = (part.strip().partition(".") for part in typed.split(","))
    names = [_ALIASES.get(kind, kind) + dot + number for kind, dot, number in parts]
    for name in names:
        if not _NAME.fullmatch(name):
            raise DeviceError(
                f"'{name}' is not a device. Choose CPU, GPU, GPU.1, NPU, a list of those such as "
                "GPU,CPU, or AUTO alone."
            )
    return names


def candidates(asked: str) -> list[str]:
    """The devices that were named, all of which must be there, or those for AUTO to try in turn."""
    if not is_automatic(asked):
        return list(dict.fromkeys(map(_present_as, names_in(asked))))
    present = present_devices()
    gpus = [name for name in present if family(name) == "GPU" and _is_intel(name)]
    return [*gpus, *(name for name in present if family(name) == "NPU"), "CPU"]


def _is_intel(gpu: str) -> bool:
    """OpenVINO lists other makers' GPUs too, where it is slower than on the CPU."""
    return "vendor=0x8086" in core().get_property(gpu, "DEVICE_ARCHITECTURE")


def _present_as(name: str) -> str:
    if name == "CPU":  # listing the others would load their drivers
        return name
    present = present_devices()
    if found := [d for d in present if name in (d.upper(), family(d), f"{d}.0")]:
        return found[0]
    if family(name) in ("MYRIAD", "HDDL"):
        raise DeviceError(_REMOVED.format(name))
    raise DeviceError(
        f"{name} is not available: OpenVINO sees {', '.join(present)}. `deploy devices` says why."
    )
