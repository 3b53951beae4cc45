"""OpenVINO, imported without its usage statistics. Import it from here, and nowhere else."""

import sys
from functools import cache
from importlib import import_module
from typing import Any

from deploy.extras import hidden

__all__ = ["cause_of", "core", "ops", "ov", "passes"]

# Importing this subpackage is what reports the import, and OpenVINO copes with its absence.
_CONVERTER = "openvino.tools.ovc"


def _converter_on_request(name: str) -> Any:
    """A program that asks for `openvino.convert_model` still gets it, on its own account."""
    if name == "convert_model":
        return import_module(_CONVERTER).convert_model
    raise AttributeError(f"module 'openvino' has no attribute {name!r}")


if "openvino" not in sys.modules:
    with hidden(_CONVERTER):
        vars(import_module("openvino"))["__getattr__"] = _converter_on_request

ov: Any = import_module("openvino")
ops: Any = ov.opset13
passes: Any = import_module("openvino.passes")

# The bindings set up NumPy on first use, and deadlock if two threads get there at once.
_ = ov.Tensor(ov.Type.u8, [1]).data


@cache
def core() -> Any:
    shared = ov.Core()
    # A mapped file that is then overwritten would change, or crash, a running model.
    shared.set_property({"ENABLE_MMAP": False})
    return shared


def cause_of(error: Exception) -> str:
    """OpenVINO's message, without the trail of source files before it."""
    lines = [line.strip() for line in str(error).splitlines()]
    telling = [line for line in lines if line and not line.startswith("Exception from ")]
    return " ".join(telling[:3])[:400]
