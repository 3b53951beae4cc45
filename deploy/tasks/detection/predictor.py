"""Object detection."""

from typing import Any

from deploy.backend.model_file import ModelFile
from deploy.backend.stages.base import Tensors
from deploy.card.readouts import DetectionReadout
from deploy.errors import ConfigError
from deploy.files import PathLike
from deploy.geometry.placement import Placement
from deploy.media.pictures import Decoded, Pixels, decode
from deploy.tasks.base.predictor import USUAL_THRESHOLD, Predictor
from deploy.tasks.base.selection import Threshold
from deploy.tasks.detection import tiling
from deploy.tasks.detection.reading import detections_from, masks_in, rows_in
from deploy.tasks.detection.result import Detections


class Detector(Predictor[Detections]):
    """Gives the boxes that score at least `threshold`; 0 gives every row that Paddle gives.

    With `tile`, a picture larger than the network's input is also searched in overlapping pieces.
    """

    task = "detection"
    has_scores = gives_objects = has_boxes = True
    _readout: DetectionReadout

    def __init__(
        self,
        path: PathLike | ModelFile,
        device: str = "AUTO",
        threshold: Threshold | None = USUAL_THRESHOLD,
        precision: str | None = None,
        *,
        tile: bool = False,
        **options: Any,
    ) -> None:
        if tile and options.get("reduced_decode"):
            raise ConfigError("tiles need every pixel, which a reduced decode drops. Choose one.")
        super().__init__(path, device, threshold, precision, **options)
        self.tile = tile

    def on_boxes(self, picture: Pixels, found: Any) -> list[Detections | None]:
        """In the whole picture's pixels."""
        size = picture.shape[0], picture.shape[1]
        pairs = zip(super().on_boxes(picture, found), found.windows(size), strict=True)
        return [None if x is None else x.moved(size, (top, left)) for x, (left, top, *_) in pairs]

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
        rows = rows_in(tensors, self._readout, index)
        masks = masks_in(tensors, self.card, placement, self._readout.masks)
        return detections_from(rows, self.card, placement, threshold, masks)
