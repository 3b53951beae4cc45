"""Object detection, with masks and rotated boxes."""

from deploy.tasks.detection.predictor import Detector as Detector
from deploy.tasks.detection.result import Detections as Detections
