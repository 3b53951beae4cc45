"""Export PaddlePaddle vision models to opset-10 ONNX and run them with OpenVINO."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from deploy.task_table import TASKS

if TYPE_CHECKING:
    from deploy.converter.export import export as export
    from deploy.errors import (
        ConfigError as ConfigError,
        DeployError as DeployError,
        DeviceError as DeviceError,
        InputError as InputError,
        ModelError as ModelError,
    )
    from deploy.loading import load as load
    from deploy.pipelines.chain import Chain as Chain
    from deploy.pipelines.text_reader import TextReader as TextReader
    from deploy.pipelines.tracking.motion_detection import Motion as Motion
    from deploy.pipelines.tracking.places import Line as Line, Zone as Zone
    from deploy.pipelines.tracking.scene import Scene as Scene
    from deploy.pipelines.tracking.tracker import Tracker as Tracker
    from deploy.tasks.classification import Classes as Classes, Classifier as Classifier
    from deploy.tasks.detection import Detections as Detections, Detector as Detector
    from deploy.tasks.embedding import Embedder as Embedder, Embedding as Embedding
    from deploy.tasks.network import Network as Network, Outputs as Outputs
    from deploy.tasks.pose import Keypoints as Keypoints, PoseEstimator as PoseEstimator
    from deploy.tasks.segmentation import Mask as Mask, Segmenter as Segmenter
    from deploy.tasks.text_detection import TextDetector as TextDetector
    from deploy.tasks.text_recognition import (
        Text as Text,
        TextLines as TextLines,
        TextRecognizer as TextRecognizer,
    )

__version__ = "0.1.0"

_ERRORS = ("ConfigError", "DeployError", "DeviceError", "InputError", "ModelError")
# Imported on first use, so that predicting never loads onnx and exporting never loads OpenVINO.
_HOMES = {
    "export": "converter.export",
    "load": "loading",
    "Chain": "pipelines.chain",
    "TextReader": "pipelines.text_reader",
    "TextLines": "tasks.text_recognition",
    "Motion": "pipelines.tracking.motion_detection",
    "Tracker": "pipelines.tracking.tracker",
    "Scene": "pipelines.tracking.scene",
    **dict.fromkeys(("Line", "Zone"), "pipelines.tracking.places"),
    **dict.fromkeys(_ERRORS, "errors"),
    **{name: f"tasks.{task}" for task, names in reversed(TASKS.items()) for name in names},
}
__all__ = sorted(_HOMES)


if not TYPE_CHECKING:  # which would take any misspelt name for one of these

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'deploy' has no attribute {name!r}")
        return getattr(import_module(f"deploy.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
