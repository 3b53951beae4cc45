"""What tells drivers apart, so that nothing learnt of one is held against the next."""

import ctypes
import os
import platform
from contextlib import suppress

from deploy.backend.devices import family, full_name
from deploy.backend.openvino_api import core

# Variables that choose a driver, or change how it compiles.
_VARIABLES = ("CL_", "IGC_", "NEO", "OCL_", "OPENCL_", "ZE_")
_CL_DEVICE_TYPE_ALL, _CL_DRIVER_VERSION = 0xFFFFFFFF, 0x102D
_MOST = 16  # OpenCL platforms, and devices of each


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
