"""OpenVINO, imported without its usage statistics. Import it from here, and nowhere else."""

import sys
from contextlib import nullcontext
from functools import cache
from importlib import import_module
from typing import TypeAlias

import numpy as np

from deploy.support import cores
from deploy.support.extras import hidden

# Importing this subpackage is what reports the import, and OpenVINO copes with its absence.
_CONVERTER = "openvino.tools.ovc"
_is_first_import = "openvino" not in sys.modules

with hidden(_CONVERTER) if _is_first_import else nullcontext():
    import openvino as ov
    from openvino import opset13 as ops, passes
    from openvino.utils.node_factory import NodeFactory

__all__ = ["Config", "NodeFactory", "Operand", "Value", "cause_of", "core", "ops", "ov", "passes"]

Value: TypeAlias = ov.Node | ov.Output  # a tensor: a node with one output stands for that
Operand: TypeAlias = Value | np.ndarray  # operators make a constant of an array
Config = dict[str, object]  # a plugin's properties


def _converter_on_request(name: str) -> object:
    """A program that asks for `openvino.convert_model` still gets it, on its own account."""
    if name == "convert_model":
        return import_module(_CONVERTER).convert_model
    raise AttributeError(f"module 'openvino' has no attribute {name!r}")


if _is_first_import:
    vars(ov)["__getattr__"] = _converter_on_request

# The bindings set up NumPy on first use, and deadlock if two threads get there at once.
_ = ov.Tensor(ov.Type.u8, [1]).data


@cache
def core() -> ov.Core:
    shared = ov.Core()
    # A mapped file that is then overwritten would change, or crash, a running model.
    shared.set_property({"ENABLE_MMAP": False})
    if threads := cores.quota():
        # OpenVINO counts the host's cores. Pinning would crowd all containers onto the first.
        shared.set_property("CPU", {"INFERENCE_NUM_THREADS": threads, "ENABLE_CPU_PINNING": False})
    return shared


def cause_of(error: Exception) -> str:
    """OpenVINO's message, without the trail of source files before it."""
    lines = [line.strip() for line in str(error).splitlines()]
    telling = [line for line in lines if line and not line.startswith("Exception from ")]
    return " ".join(telling[:3])[:400]
