"""Import an ONNX graph that was made elsewhere."""

from deploy.converter.onnx_import.reader import (
    check_operators,
    inputs_of,
    load,
    names_in,
    rebuild,
    unsupported_operators,
    view,
)

__all__ = [
    "check_operators",
    "inputs_of",
    "load",
    "names_in",
    "rebuild",
    "unsupported_operators",
    "view",
]
