"""Object detection."""

from typing import Any

import numpy as np

from deploy.backend.inputs import as_told
from deploy.backend.model_file import ModelFile
from deploy.backend.stages.base import Tensors
from deploy.card import Card
from deploy.card.readouts import DetectionReadout
from deploy.errors import ConfigError
from deploy.files import PathLike
from deploy.geometry.placement import Placement
from deploy.geometry.rows import Rows
from deploy.media.pictures import Decoded, decode
from deploy.tasks.base.predictor import USUAL_THRESHOLD, Predictor
from deploy.tasks.base.result import names_of
from deploy.tasks.detection import tiling
from deploy.tasks.detection.result import Detections


class Detector(Predictor[Detections]):
    """Gives the boxes that score at least `threshold`; 0 gives every row that Paddle gives.

    With `tile`, a picture larger than the network's input is also searched in overlapping pieces.
    """

    task = "detection"
    own_options = ("tile",)
    has_scores = True
    _readout: DetectionReadout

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
        if tile and options.get("reduced_decode"):
            raise ConfigError("tiles need every pixel, which a reduced decode drops. Choose one.")
        super().__init__(path, device, threshold, precision, **options)
        self.tile = tile

    def _predict(self, pictures: list[Decoded], threshold: float) -> list[Detections]:
        whole = super()._predict
        if not self.tile:
            return whole(pictures, threshold)
        size = self._steps.size
        return [
            tiling.detect(decode(p), size, lambda piece: whole([piece], threshold)[0])
            for p in pictures
        ]

    def _read(
        self, tensors: Tensors, index: int, placement: Placement, threshold: float
    ) -> Detections:
        table, *counts = (tensors[name] for name in self._readout.tensors)
        rows = Rows.unpack(table)
        if counts:
            start = int(counts[0][:index].sum())
            rows = rows.pick(slice(start, start + counts[0][index]))
        return detections_from(rows, self.card, placement, threshold)


def detections_from(rows: Rows, card: Card, placement: Placement, threshold: float) -> Detections:
    """A graph's rows, as they lie on the picture."""
    readout = card.readout
    assert isinstance(readout, DetectionReadout)
    class_id, score = rows.class_id.astype(np.int64) - readout.first_class, rows.confidence
    # R-CNN marks dummy and empty boxes with class −1 or score 0.
    kept = ((class_id >= 0) & (score >= threshold if threshold else score > 0)).nonzero()[0]
    kept = kept[(-score[kept]).argsort(kind="stable")]
    boxes, is_retold = rows.xyxy[kept], as_told(placement, card) is not placement
    if readout.boxes_in == "fractions":
        boxes = boxes * np.tile(placement.canvas[::-1], 2)
    if readout.boxes_in != "picture" or is_retold:
        boxes = placement.to_picture(boxes)
    if is_retold:  # the graph took the padding for a part of the picture
        corner = np.array(placement.picture[::-1], np.float32)
        is_inside = (boxes[:, :2] < corner).all(1)
        boxes, kept = np.minimum(boxes[is_inside], np.tile(corner, 2)), kept[is_inside]
    return Detections(boxes, score[kept], class_id[kept], names_of(card.labels, class_id[kept]))
