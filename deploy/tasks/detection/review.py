"""A detector's mistakes."""

from pathlib import Path

import numpy as np

from deploy.geometry.overlap import area, iou, shared_sides
from deploy.media.pictures import Pixels
from deploy.tasks.base.review import Review
from deploy.tasks.detection.result import Detections


class BoxReview(Review):
    unit = "objects"
    rule = "A box is right if it overlaps a label of its class at IoU 0.5. Crowds do not count."

    def add(self, picture: Path, result: Detections) -> None:
        found, (truth, crowds) = self._metric.of_known_classes(result), self._metric.truth(picture)
        within = shared_sides(found.xyxy[:, None], crowds.xyxy).clip(0).prod(2)
        is_in_crowd = (within > area(found.xyxy)[:, None] / 2) & np.equal.outer(
            found.class_id, crowds.class_id
        )
        pairs = self._match(
            truth.class_id,
            found.class_id,
            found.confidence,
            np.nan_to_num(iou(found.xyxy[:, None], truth.xyxy)),
            self.predictor.selection().passes(found.class_id, found.confidence),
            is_in_crowd.any(1),
        )
        self._note_pairs(picture, pairs)

    def drawings(self, picture: Path) -> tuple[Pixels, Pixels]:
        pixels, (truth, _) = self.predictor.decode(picture), self._metric.truth(picture)
        return truth.draw(pixels), self.predictor.predict(pixels).draw(pixels)
