"""Object detection."""

from typing import Any

import numpy as np

from deploy.card import Card
from deploy.files import PathLike
from deploy.geometry.placement import Placement
from deploy.media.pictures import Pixels
from deploy.results import Detections, names_of
from deploy.runtime import tiling
from deploy.runtime.engine import Tensors
from deploy.runtime.model_file import ModelFile
from deploy.runtime.predictor import USUAL_THRESHOLD, Predictor
from deploy.runtime.preprocess import as_told


class Detector(Predictor[Detections]):
    """Gives the boxes that score at least `threshold`; 0 gives every row that Paddle gives.

    With `tile`, a picture larger than the network's input is also searched in overlapping pieces.
    """

    task = "detection"

    def __init__(
        self,
        path: PathLike | ModelFile,
        device: str = "AUTO",
        threshold: float | None = USUAL_THRESHOLD,
        precision: str | None = None,
        *,
        tile: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(path, device, threshold, precision, **options)
        self.tile = tile

    def _predict(self, pictures: list[Pixels], threshold: float) -> list[Detections]:
        whole = super()._predict
        if not self.tile:
            return whole(pictures, threshold)
        size = self._steps.size
        return [
            tiling.detect(p, size, lambda piece: whole([piece], threshold)[0]) for p in pictures
        ]

    def _read(
        self, tensors: Tensors, index: int, placement: Placement, threshold: float
    ) -> Detections:
        rows, *counts = (tensors[name] for name in self._readout.tensors)
        if counts:
            start = int(counts[0][:index].sum())
            rows = rows[start : start + counts[0][index]]
        return detections_from(rows, self.card, placement, threshold)


def detections_from(rows: Any, card: Card, placement: Placement, threshold: float) -> Detections:
    """Read a graph's rows of (class, score, x1, y1, x2, y2)."""
    assert card.readout
    rows = rows if rows.shape[1:] == (6,) else np.empty((0, 6), np.float32)
    class_id, score = rows[:, 0].astype(np.int64) - card.readout.first_class, rows[:, 1]
    # R-CNN marks dummy and empty boxes with class −1 or score 0.
    kept = ((class_id >= 0) & (score >= threshold if threshold else score > 0)).nonzero()[0]
    kept = kept[(-score[kept]).argsort(kind="stable")]
    boxes, is_retold = rows[kept, 2:], as_told(placement, card) is not placement
    if card.readout.boxes_in == "fractions":
        boxes = boxes * np.tile(placement.canvas[::-1], 2)
    if card.readout.boxes_in != "picture" or is_retold:
        boxes = placement.to_picture(boxes)
    if is_retold:  # the graph took the padding for a part of the picture
        corner = np.array(placement.picture[::-1], np.float32)
        is_inside = (boxes[:, :2] < corner).all(1)
        boxes, kept = np.minimum(boxes[is_inside], np.tile(corner, 2)), kept[is_inside]
    return Detections(boxes, score[kept], class_id[kept], names_of(card.labels, class_id[kept]))
