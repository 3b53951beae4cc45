"""A detector's mistakes."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np

from deploy.evaluation.report.error_analysis import ErrorAnalysis
from deploy.geometry import polygons
from deploy.geometry.overlap import area, iou, shared_sides
from deploy.media.drawing_style import Sheet
from deploy.media.pictures.decoding import Pixels
from deploy.tasks.base.predictor import Predictor, runner_of
from deploy.tasks.detection.result import Detections

_RULE = "A box is right if it overlaps a label of its class at {}IoU 0.5. Crowds do not count."
_NO_ANGLES = " The labels are upright, so rotated boxes count as the upright boxes round them."
_RED = 12  # the class of that colour

Marks = tuple[Detections, list[str]]  # the boxes that are mistakes, and the kind of each


class BoxAnalysis(ErrorAnalysis):
    unit = "objects"
    rule = _RULE.format("")
    marks = "Each mistake is framed in red and named, and the rest of its picture is dimmed."
    _is_rotated = False

    def __init__(self, metric: Any, predictor: Predictor[Any]) -> None:
        super().__init__(metric, predictor)
        self._marks: dict[Path, tuple[Marks, Marks]] = {}

    def add(self, picture: Path, result: Detections) -> None:
        found = self._metric.of_known_classes(result)
        self._is_rotated = self._metric.is_rotated(result)
        ground_truth, crowds = self._metric.ground_truth(picture, self._is_rotated)
        if self._is_rotated:
            self.rule = _RULE.format("rotated ")
            likeness = polygons.iou_table(found.outline, ground_truth.outline)
            is_within = polygons.iou_table(found.outline, crowds.outline, is_crowd=True) > 0.5
        else:
            self.rule = _RULE.format("") + _NO_ANGLES * (found.corners is not None)
            likeness = np.nan_to_num(iou(found.xyxy[:, None], ground_truth.xyxy))
            within = shared_sides(found.xyxy[:, None], crowds.xyxy).clip(0).prod(2)
            is_within = within > area(found.xyxy)[:, None] / 2
        is_in_crowd = is_within & np.equal.outer(found.class_id, crowds.class_id)
        pairs, wrong_labels, wrong_predictions = self._match(
            picture,
            ground_truth.class_id,
            found.class_id,
            found.confidence,
            likeness,
            runner_of(self.predictor).selection().passes(found.class_id, found.confidence),
            is_in_crowd.any(1),
        )
        self._note_pairs(picture, pairs)
        self._marks[picture] = _marks(ground_truth, wrong_labels), _marks(found, wrong_predictions)

    def drawings(self, picture: Path) -> tuple[Pixels, Pixels]:
        pixels = runner_of(self.predictor).decode(picture)
        ground_truth, _ = self._metric.ground_truth(picture, self._is_rotated)
        of_labels, of_predictions = self._marks[picture]
        found = self.predictor.predict(pixels)
        return _marked(ground_truth.draw(pixels), of_labels), _marked(
            found.draw(pixels), of_predictions
        )


def _marks(boxes: Detections, kinds: dict[int, str]) -> Marks:
    wrong = boxes[np.array(list(kinds), int)]
    wrong.mask = wrong.frame = None  # they are kept for every picture
    return wrong, list(kinds.values())


def _marked(drawing: Pixels, marks: Marks) -> Pixels:
    (wrong, kinds), is_lit = marks, np.zeros(drawing.shape[:2], np.uint8)
    flat = wrong.xyxy[:, [0, 1, 2, 1, 2, 3, 0, 3]] if wrong.corners is None else wrong.corners
    for corners in (outlines := flat.reshape(-1, 4, 2)):
        cv2.fillConvexPoly(is_lit, corners.round().astype(np.int32), (1,))
    dimmed = np.where(is_lit[..., None], drawing, cv2.convertScaleAbs(drawing, alpha=0.55))
    sheet = Sheet(wrong.draw(dimmed))  # for their captions
    for kind, corners in zip(kinds, outlines, strict=True):
        sheet.line(corners, _RED, is_closed=True)
        sheet.tag(corners[:, 0].min(), corners[:, 1].max(), _RED, kind, "")
    return sheet.pixels


ANALYSIS = BoxAnalysis
