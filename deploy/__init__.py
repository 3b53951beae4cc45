"""Export PaddlePaddle vision models to opset-10 ONNX and run them with OpenVINO."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from deploy.converter.export import export
    from deploy.errors import ConfigError, DeployError, DeviceError, InputError, ModelError
    from deploy.loading import load
    from deploy.results import Classes, Detections, Embedding, Mask
    from deploy.runtime.classifier import Classifier
    from deploy.runtime.detector import Detector
    from deploy.runtime.embedder import Embedder
    from deploy.runtime.segmenter import Segmenter

__version__ = "0.1.0"

__all__ = [
    "Classes",
    "Classifier",
    "ConfigError",
    "DeployError",
    "Detections",
    "Detector",
    "DeviceError",
    "Embedder",
    "Embedding",
    "InputError",
    "Mask",
    "ModelError",
    "Segmenter",
    "export",
    "load",
]

# Imported on first use, so that predicting never loads onnx and exporting never loads OpenVINO.
_HOMES = {
    "export": "converter.export",
    "load": "loading",
    "Classifier": "runtime.classifier",
    "Detector": "runtime.detector",
    "Embedder": "runtime.embedder",
    "Segmenter": "runtime.segmenter",
    **dict.fromkeys(["Classes", "Detections", "Embedding", "Mask"], "results"),
    **{name: "errors" for name in __all__ if name.endswith("Error")},
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'deploy' has no attribute {name!r}")
    return getattr(import_module(f"deploy.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
