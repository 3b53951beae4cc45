"""A detector's mistakes."""

from pathlib import Path

import numpy as np

from deploy.geometry import polygons
from deploy.geometry.overlap import area, iou, shared_sides
from deploy.media.pictures import Pixels
from deploy.tasks.base.review import Review
from deploy.tasks.detection.result import Detections

_RULE = "A box is right if it overlaps a label of its class at {}IoU 0.5. Crowds do not count."
_NO_ANGLES = " The labels are upright, so rotated boxes count as the upright boxes round them."


class BoxReview(Review):
    unit = "objects"
    rule = _RULE.format("")
    _is_rotated = False

    def add(self, picture: Path, result: Detections) -> None:
        found, self._is_rotated = (
            self._metric.of_known_classes(result),
            self._metric.is_rotated(result),
        )
        truth, crowds = self._metric.truth(picture, self._is_rotated)
        if self._is_rotated:
            self.rule = _RULE.format("rotated ")
            likeness = polygons.iou_table(found.outline, truth.outline)
            is_within = polygons.iou_table(found.outline, crowds.outline, is_crowd=True) > 0.5
        else:
            self.rule = _RULE.format("") + _NO_ANGLES * (found.corners is not None)
            likeness = np.nan_to_num(iou(found.xyxy[:, None], truth.xyxy))
            within = shared_sides(found.xyxy[:, None], crowds.xyxy).clip(0).prod(2)
            is_within = within > area(found.xyxy)[:, None] / 2
        is_in_crowd = is_within & np.equal.outer(found.class_id, crowds.class_id)
        pairs = self._match(
            picture,
            truth.class_id,
            found.class_id,
            found.confidence,
            likeness,
            self.predictor.selection().passes(found.class_id, found.confidence),
            is_in_crowd.any(1),
        )
        self._note_pairs(picture, pairs)

    def drawings(self, picture: Path) -> tuple[Pixels, Pixels]:
        pixels = self.predictor.decode(picture)
        truth, _ = self._metric.truth(picture, self._is_rotated)
        return truth.draw(pixels), self.predictor.predict(pixels).draw(pixels)
