"""Top-down pose estimation: crop each person, and find where each joint's heat map peaks."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, overload

import cv2
import numpy as np

from deploy.backend.model_file import ModelFile
from deploy.backend.stages.base import Tensors
from deploy.card import Size
from deploy.card.readouts import PoseReadout
from deploy.card.selection import ClassName, Selection, Threshold
from deploy.errors import InputError
from deploy.geometry.placement import Placement
from deploy.media.pictures.decoding import Picture, Pixels
from deploy.media.pictures.kept import keep
from deploy.support.files import PathLike
from deploy.tasks.base.predictor import FromRunner, Options, Precision, Predictor
from deploy.tasks.base.result import names_of
from deploy.tasks.base.runner import Runner
from deploy.tasks.pose.result import Keypoints

if TYPE_CHECKING:
    from typing_extensions import Unpack

_LEAST_HEAT = 1e-10
_GROWTH, _NARROWEST = 1.3, 3 / 4  # of PaddleDetection's crop round a box


def peaks(maps: np.ndarray, is_dark: bool) -> tuple[np.ndarray, np.ndarray]:
    """Positions and heights, for [joints, rows, columns]."""
    flat = maps.reshape(len(maps), -1)
    heights = flat.max(1)
    ys, xs = np.divmod(flat.argmax(1) * (heights > 0), maps.shape[2])
    shift = _to_fitted_top if is_dark else _towards_higher_neighbour
    cells = zip(maps, xs.tolist(), ys.tolist(), strict=True)
    return np.column_stack([xs, ys]) + [shift(*cell) for cell in cells], heights


def _towards_higher_neighbour(heat: np.ndarray, x: int, y: int) -> np.ndarray:
    if not (1 < x < heat.shape[1] - 1 and 1 < y < heat.shape[0] - 1):
        return np.zeros(2)
    return np.sign([heat[y, x + 1] - heat[y, x - 1], heat[y + 1, x] - heat[y - 1, x]]) / 4


def _to_fitted_top(heat: np.ndarray, x: int, y: int) -> np.ndarray:
    """DARK: one step of Newton's method on the logarithm of the blurred map."""
    if not (1 < x < heat.shape[1] - 2 and 1 < y < heat.shape[0] - 2):
        return np.zeros(2)
    blurred = cv2.GaussianBlur(heat.astype(float), (3, 3), 0, borderType=cv2.BORDER_CONSTANT)
    if (top := blurred.max()) == 0:
        return np.zeros(2)
    around = blurred[y - 2 : y + 3, x - 2 : x + 3] * (heat[y, x] / top)
    slopes = np.gradient(np.log(np.maximum(around, _LEAST_HEAT)))[::-1]
    curvature = np.array([[each[2, 2] for each in np.gradient(slope)[::-1]] for slope in slopes])
    if not np.linalg.det(curvature):
        return np.zeros(2)
    return -np.linalg.solve(curvature, [slope[2, 2] for slope in slopes])


class PoseRunner(Runner[Keypoints]):
    task = "pose"
    gives_objects = True
    _readout: PoseReadout
    dark: bool = True
    threshold_for_all = None

    def on_people(self, img: Picture, boxes: Any, selection: Selection) -> Keypoints:
        picture, xyxy = self.decode(img), _checked(getattr(boxes, "xyxy", boxes))
        windows = _windows(xyxy, (picture.shape[0], picture.shape[1]))
        rows = np.flatnonzero((windows[:, 2:] > windows[:, :2]).all(1))
        crops = [picture[y1:y2, x1:x2] for x1, y1, x2, y2 in windows[rows]]

        shape = len(xyxy), self._readout.joints
        xy, confidence = np.empty((*shape, 2), np.float32), np.zeros(shape, np.float32)
        xy[:] = xyxy.reshape(-1, 1, 2, 2).mean(2)
        for row, found in zip(rows, self.predict_all(crops, selection), strict=True):
            xy[row], confidence[row] = found.xy[0] + windows[row, :2], found.confidence[0]
        whole = self._keypoints(xy, confidence, selection.floor)
        whole.bits, whole.vocabulary = self.bits, self.vocabulary
        whole.model_id, whole._kept = self.model_id, keep(img, picture, is_needed=False)
        if hasattr(boxes, "names"):
            whole.class_id, whole.names = boxes.class_id.copy(), list(boxes.names)
            whole.vocabulary = boxes.vocabulary
        return whole

    def on_boxes(self, picture: Pixels, found: Any) -> list[Keypoints | None]:
        """In the whole picture's pixels."""
        people = self.on_people(picture, found, self.selection())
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


class PoseEstimator(Predictor[Keypoints], runner=PoseRunner):
    """Gives the joints of the one person who fills a picture, or of the one in each box.

    `threshold` decides only which joints are drawn. `dark` refines peaks by DARK.
    """

    _runner: PoseRunner
    dark = FromRunner[bool]()

    def __init__(
        self,
        path: PathLike | ModelFile,
        device: str = "AUTO",
        threshold: float | None = None,
        precision: Precision | None = None,
        *,
        dark: bool = True,
        **options: "Unpack[Options]",
    ) -> None:
        super().__init__(path, device, threshold, precision, **options)
        self.dark = dark

    @overload
    def predict(
        self,
        img: list[Any] | tuple[Any, ...],
        threshold: Threshold | None = None,
        *,
        classes: Iterable[ClassName] | None = None,
    ) -> list[Keypoints]: ...

    @overload
    def predict(
        self,
        img: Picture,
        threshold: Threshold | None = None,
        *,
        classes: Iterable[ClassName] | None = None,
        boxes: Any = None,
    ) -> Keypoints: ...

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
        return self._runner.on_people(img, boxes, self._runner.selection(threshold, classes))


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
