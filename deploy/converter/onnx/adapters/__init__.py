"""ONNX operators of any opset in opset 10, by family. Importing this fills the registry."""

from deploy.converter.onnx.adapters import arithmetic, layers, resize, tensors  # noqa: F401
from deploy.converter.onnx.adapters.registry import (
    IGNORED,
    UNCHANGED,
    adapter_for,
    supported_operators,
)

__all__ = ["IGNORED", "UNCHANGED", "adapter_for", "supported_operators"]
