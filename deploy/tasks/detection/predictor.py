"""Object detection: from the last stage's tensors to the objects on a picture."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from deploy.backend.model_file import ModelFile
from deploy.backend.runtime.inputs import as_told
from deploy.backend.stages.base import Tensors
from deploy.card import Card
from deploy.card.readouts import DetectionReadout, Pasting
from deploy.geometry import polygons
from deploy.geometry.detector_outputs import Rows
from deploy.geometry.placement import Placement
from deploy.geometry.scaling import usual_size
from deploy.media.pictures.decoding import Decoded, Pixels, decode
from deploy.tasks import runner_class
from deploy.tasks.base.predictor import TilingPredictor
from deploy.tasks.base.result import names_of
from deploy.tasks.base.runner import Runner
from deploy.tasks.detection.masks import Patch, paste
from deploy.tasks.detection.result import Detections
from deploy.tasks.detection.tiling import detect_in_tiles

Masks = Callable[[np.ndarray], Iterable[Patch]]  # of the rows that it is given


def rows_in(tensors: Tensors, readout: DetectionReadout, picture: int) -> Rows:
    first, *others = (tensors[name] for name in readout.tensors)
    if readout.values == "columns":
        return Rows(first, others[0], np.zeros((len(first), 4), np.float32))
    table = first[picture] if first.ndim == 3 else first
    rows = Rows.unpack(table, readout.values == "box_first_rows")
    if not others:
        return rows
    start = int(others[0][:picture].sum())
    return rows.pick(slice(start, start + others[0][picture]))


def masks_in(
    tensors: Tensors, card: Card, placement: Placement, pasting: Pasting | None
) -> Masks | None:
    readout = card.readout
    assert isinstance(readout, DetectionReadout)
    if not pasting:
        return None
    is_on_canvas = readout.boxes_in != "picture" or as_told(placement, card) is not placement
    return lambda rows: paste(pasting, tensors, rows, placement, is_on_canvas)


def detections_from(
    rows: Rows, card: Card, placement: Placement, threshold: float, masks: Masks | None = None
) -> Detections:
    """A graph's rows, as they lie on the picture."""
    readout = card.readout
    assert isinstance(readout, DetectionReadout)
    class_id, score = rows.class_id.astype(np.int64) - readout.first_class, rows.confidence
    # R-CNN marks dummy and empty boxes with class −1 or score 0.
    kept = ((class_id >= 0) & (score >= threshold if threshold else score > 0)).nonzero()[0]
    kept = kept[(-score[kept]).argsort(kind="stable")]
    points, is_retold = rows.xyxy[kept], as_told(placement, card) is not placement
    if readout.boxes_in == "fractions":
        points = points * np.tile(placement.canvas[::-1], points.shape[1] // 2)
    if readout.boxes_in != "picture" or is_retold:
        points = placement.to_picture(points)

    corners = points.reshape(-1, 4, 2) if points.shape[1] == 8 else None
    boxes = points if corners is None else polygons.bounds(points)
    has_padding = is_retold and not placement.fills_canvas
    if (has_padding or readout.clips) and corners is None and readout.values != "columns":
        # The graph took the padding for a part of the picture.
        far = np.array(placement.picture[::-1], np.float32)
        near = np.float32(0 if readout.clips or min(placement.offset) < 0 else -np.inf)
        is_inside = ((boxes[:, :2] < far) & (boxes[:, 2:] > near)).all(1)
        boxes, kept = boxes[is_inside].clip(near, np.tile(far, 2)), kept[is_inside]
    names = names_of(card.labels, class_id[kept])
    found = Detections(boxes, score[kept], class_id[kept], names, corners=corners)
    if masks:
        found.set_patches(patches := list(masks(kept)), placement.picture)
        if readout.values == "columns":
            found.xyxy = np.array([patch.xyxy for patch in patches], np.float32).reshape(-1, 4)
    return found


class DetectionRunner(Runner[Detections]):
    task = "detection"
    has_scores = gives_objects = has_boxes = True
    _readout: DetectionReadout

    def on_boxes(self, picture: Pixels, found: Any) -> list[Detections | None]:
        """In the whole picture's pixels."""
        size = picture.shape[0], picture.shape[1]
        pairs = zip(super().on_boxes(picture, found), found.windows(size), strict=True)
        return [None if x is None else x.moved(size, (top, left)) for x, (left, top, *_) in pairs]

    def _predict(self, pictures: list[Decoded], threshold: float) -> list[Detections]:
        whole = super()._predict
        if not self.tile:
            return whole(pictures, threshold)
        size = usual_size(self._steps)
        return [
            detect_in_tiles(decode(p), size, lambda piece: whole([piece], threshold)[0])
            for p in pictures
        ]

    def _read(
        self, tensors: Tensors, index: int, placement: Placement, threshold: float
    ) -> Detections:
        rows = rows_in(tensors, self._readout, index)
        masks = masks_in(tensors, self.card, placement, self._readout.masks)
        return detections_from(rows, self.card, placement, threshold, masks)


class Detector(TilingPredictor[Detections], runner=DetectionRunner):
    """Gives the boxes that score at least `threshold`; 0 gives every row that Paddle gives.

    With `tile`, a picture larger than the network's input is also searched in overlapping pieces.
    """

    def _runner_for(self, file: ModelFile) -> type[Runner[Any]]:
        """A text detector is one too."""
        own = runner_class(file.card.task) if file.card.task else self._runner_class
        kind = own if issubclass(own, self._runner_class) else self._runner_class
        vars(self)["task"] = kind.task
        return kind
