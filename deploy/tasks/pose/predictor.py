"""Top-down pose estimation."""

from typing import Any

import numpy as np

from deploy.backend.model_file import ModelFile
from deploy.backend.stages.base import Tensors
from deploy.card import Size
from deploy.card.readouts import PoseReadout
from deploy.errors import InputError
from deploy.files import PathLike
from deploy.geometry.placement import Placement
from deploy.media.pictures import Pixels
from deploy.tasks.base.predictor import USUAL_THRESHOLD, Predictor
from deploy.tasks.base.result import names_of
from deploy.tasks.pose.peaks import peaks
from deploy.tasks.pose.result import Keypoints

_GROWTH, _NARROWEST = 1.3, 3 / 4  # of PaddleDetection's crop round a box


class PoseEstimator(Predictor[Keypoints]):
    """Gives the joints of the one person who fills a picture, or of the one in each box.

    `threshold` decides only which joints are drawn. `dark` refines peaks by DARK.
    """

    task = "pose"
    gives_objects = True
    _readout: PoseReadout
    threshold_for_all = None

    def __init__(
        self,
        path: PathLike | ModelFile,
        device: str = "AUTO",
        threshold: float | None = USUAL_THRESHOLD,
        precision: str | None = None,
        *,
        dark: bool = True,
        **options: Any,
    ) -> None:
        super().__init__(path, device, threshold, precision, **options)
        self.dark = dark

    def predict(
        self, img: Any, threshold: Any = None, *, classes: Any = None, boxes: Any = None
    ) -> Any:
        """`boxes` are a detector's result, or rows of x1, y1, x2, y2. Each gives one row.

        A box with no pixel of the picture gives joints of confidence 0.
        """
        if boxes is None:
            return super().predict(img, threshold, classes=classes)
        if isinstance(img, list | tuple):
            raise InputError("boxes belong to one picture, and this is a list")
        picture, xyxy = self.decode(img), _checked(getattr(boxes, "xyxy", boxes))
        windows = _windows(xyxy, (picture.shape[0], picture.shape[1]))
        rows = np.flatnonzero((windows[:, 2:] > windows[:, :2]).all(1))
        crops = [picture[y1:y2, x1:x2] for x1, y1, x2, y2 in windows[rows]]

        shape = len(xyxy), self._readout.joints
        xy, confidence = np.empty((*shape, 2), np.float32), np.zeros(shape, np.float32)
        xy[:] = xyxy.reshape(-1, 1, 2, 2).mean(2)
        for row, found in zip(rows, super().predict(crops, threshold), strict=True):
            xy[row], confidence[row] = found.xy[0] + windows[row, :2], found.confidence[0]
        whole = self._keypoints(xy, confidence, self.selection(threshold, classes).floor)
        whole.bits, whole.vocabulary = self.bits, self.vocabulary
        if hasattr(boxes, "names"):
            whole.class_id, whole.names = boxes.class_id.copy(), list(boxes.names)
            whole.vocabulary = boxes.vocabulary
        return whole

    def on_boxes(self, picture: Pixels, found: Any) -> list[Keypoints | None]:
        """In the whole picture's pixels."""
        people = self.predict(picture, boxes=found)
        return [people[row] if seen.any() else None for row, seen in enumerate(people.confidence)]

    def _read(
        self, tensors: Tensors, index: int, placement: Placement, threshold: float
    ) -> Keypoints:
        maps = tensors[self._readout.tensors[0]][index]
        cells, heights = peaks(maps, self.dark)
        xy = placement.to_picture(cells * np.divide(placement.canvas, maps.shape[1:])[::-1])
        if self._steps.fit == "warp":  # PaddleDetection's way back rounds the picture's middle
            middle = np.array(placement.picture[::-1]) / 2
            xy += middle.round() - middle
        return self._keypoints(xy[None], heights[None], threshold)

    def _keypoints(self, xy: np.ndarray, confidence: np.ndarray, threshold: float) -> Keypoints:
        class_id = np.zeros(len(xy), np.int64)
        return Keypoints(xy, confidence, class_id, names_of(self.labels, class_id), threshold)


def _checked(boxes: Any) -> np.ndarray:
    try:
        xyxy = np.atleast_2d(np.array(boxes, float))
    except (TypeError, ValueError):
        xyxy = np.array([[np.nan]])
    if xyxy.size and not (xyxy.shape[1:] == (4,) and np.isfinite(xyxy).all()):
        raise InputError("boxes must be a detector's result, or rows of x1, y1, x2, y2")
    return xyxy.reshape(-1, 4)


def _windows(xyxy: np.ndarray, picture: Size) -> np.ndarray:
    """The crops, in whole pixels. As in PaddleDetection, none has the last row or column."""
    near, far = np.trunc(xyxy[:, :2]), np.trunc(xyxy[:, 2:])
    middle, half = (near + far) / 2, (far - near) * _GROWTH / 2
    half[:, 0] = np.maximum(half[:, 0], half[:, 1] * _NARROWEST)
    last = np.tile(picture[::-1], 2) - 1
    return np.hstack([middle - half, middle + half]).clip(0, last).astype(int)
