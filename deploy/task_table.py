"""The tasks. Each name is also that of a module in `tasks` and in `converter.readouts`."""

from typing import NamedTuple


class PublicNames(NamedTuple):
    """The classes that `deploy` offers from the task's module."""

    predictor: str
    result: str


TASKS = {
    "detection": PublicNames("Detector", "Detections"),
    "classification": PublicNames("Classifier", "Classes"),
    "segmentation": PublicNames("Segmenter", "Mask"),
    "embedding": PublicNames("Embedder", "Embedding"),
    "pose": PublicNames("PoseEstimator", "Keypoints"),
    "text_detection": PublicNames("TextDetector", "Detections"),
    "text_recognition": PublicNames("TextRecognizer", "Text"),
    "network": PublicNames("Network", "Outputs"),
}
