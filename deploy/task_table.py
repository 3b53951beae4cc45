"""The tasks. Each name is that of a package in `tasks` and of a module in `converter.readouts`."""

from typing import NamedTuple


class PublicNames(NamedTuple):
    """The classes that `deploy` offers from the package's `predictor` and `result` modules."""

    predictor: str
    result: str


TASKS = {
    "detection": PublicNames("Detector", "Detections"),
    "classification": PublicNames("Classifier", "Classes"),
    "segmentation": PublicNames("Segmenter", "Mask"),
    "embedding": PublicNames("Embedder", "Embedding"),
    "pose": PublicNames("PoseEstimator", "Keypoints"),
    "network": PublicNames("Network", "Outputs"),
}
