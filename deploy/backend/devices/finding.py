"""Device names, the devices that a name stands for on this box, and their drivers' versions."""

import ctypes
import os
import platform
import re
from contextlib import suppress

from deploy.backend.openvino_api import core
from deploy.errors import DeviceError

_ALIASES = {"IGPU": "GPU", "VPU": "NPU"}
_NAME = re.compile(r"(CPU|GPU|NPU|MYRIAD|HDDL)(\.[\w.-]+)?")
_REMOVED = (
    "{} is not in this OpenVINO: the Neural Compute Stick's plugins were removed in 2023.0. "
    "`deploy export --network-only` writes a file that an older one compiles for the stick; "
    "docs/devices.md has the recipe. Today's VPU is the NPU."
)

# Variables that choose a driver, or change how it compiles.
_VARIABLES = ("CL_", "IGC_", "NEO", "OCL_", "OPENCL_", "ZE_")
_CL_DEVICE_TYPE_ALL, _CL_DRIVER_VERSION = 0xFFFFFFFF, 0x102D
_MOST = 16  # OpenCL platforms, and devices of each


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


def identity(device: str) -> list[object]:
    if device == "CPU":
        return [full_name(device)]
    facts: list[object] = [full_name(device), platform.release()]
    facts += sorted(item for item in os.environ.items() if item[0].startswith(_VARIABLES))
    if family(device) == "GPU":
        return [*facts, *opencl_versions()]
    for name in ("NPU_DRIVER_VERSION", "NPU_COMPILER_VERSION"):
        with suppress(RuntimeError):
            facts.append(core().get_property(device, name))
    return facts


def opencl_versions() -> list[str]:
    """OpenVINO does not give the version of a GPU's driver, so OpenCL's loader is asked."""
    try:
        opencl = ctypes.CDLL("OpenCL" if os.name == "nt" else "libOpenCL.so.1")
    except OSError:
        return []
    platforms, versions = (ctypes.c_void_p * _MOST)(), []
    opencl.clGetPlatformIDs(_MOST, platforms, None)
    for each in map(ctypes.c_void_p, filter(None, platforms)):
        found = (ctypes.c_void_p * _MOST)()
        opencl.clGetDeviceIDs(each, ctypes.c_uint64(_CL_DEVICE_TYPE_ALL), _MOST, found, None)
        for device in map(ctypes.c_void_p, filter(None, found)):
            text = ctypes.create_string_buffer(256)
            opencl.clGetDeviceInfo(device, _CL_DRIVER_VERSION, ctypes.c_size_t(255), text, None)
            versions.append(text.value.decode(errors="replace"))
    return versions
