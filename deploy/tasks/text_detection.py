"""Text detection: where a picture has lines of text."""

import numpy as np

from deploy.backend.stages.base import Tensors
from deploy.card.readouts import TextDetectionReadout
from deploy.card.selection import Selection
from deploy.geometry import polygons, text_lines
from deploy.geometry.placement import Placement
from deploy.tasks.base.result import names_of
from deploy.tasks.detection.predictor import DetectionRunner, Detector
from deploy.tasks.detection.result import Detections as Detections


class TextDetectionRunner(DetectionRunner):
    task = "text_detection"

    def _selected(self, result: Detections, selection: Selection) -> Detections:
        assert result.corners is not None
        in_order = result[np.array(text_lines.reading_order(result.corners), int)]
        return super()._selected(in_order, selection)

    def _read(
        self, tensors: Tensors, index: int, placement: Placement, threshold: float
    ) -> Detections:
        rule = self.card.readout
        assert isinstance(rule, TextDetectionReadout)
        scores = tensors[rule.tensors[0]][index, 0]
        lines = list(text_lines.traced(scores, rule, threshold))
        on_canvas = np.reshape([corners for corners, _ in lines], (-1, 4, 2))
        on_canvas = on_canvas * np.divide(placement.canvas, scores.shape)[::-1]
        far = np.array(placement.picture[::-1], np.float32)
        corners = placement.to_picture(on_canvas).round().clip(0, far)
        class_id, confidence = np.zeros(len(lines), np.int64), np.array([x for _, x in lines], "f")
        boxes = polygons.bounds(corners.reshape(-1, 8))
        found = Detections(
            boxes, confidence, class_id, names_of(self.labels, class_id), corners=corners
        )
        return found[(boxes[:, 2:] > boxes[:, :2]).all(1)]  # or it lies in the padding


class TextDetector(Detector, runner=TextDetectionRunner):
    """Gives the corners of each line of text, in reading order."""
