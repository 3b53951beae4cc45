"""ONNX operators of any opset in opset 10, a module a family. Importing this fills the table."""

from deploy.converter.onnx_import.adapters import arithmetic, layers, resize, tensors
from deploy.converter.onnx_import.table import UNCHANGED, adapter_for, supported_operators

__all__ = [
    "UNCHANGED",
    "adapter_for",
    "arithmetic",
    "layers",
    "resize",
    "supported_operators",
    "tensors",
]
