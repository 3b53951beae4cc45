"""Object detection, on a whole picture or in tiles."""

from typing import Any

from deploy.backend.model_file import ModelFile
from deploy.backend.stages.base import Tensors
from deploy.card.readouts import DetectionReadout
from deploy.geometry.placement import Placement
from deploy.geometry.scaling import usual_size
from deploy.media.pictures.decoding import Decoded, Pixels, decode
from deploy.tasks import runner_class
from deploy.tasks.base.predictor import TilingPredictor
from deploy.tasks.base.runner import Runner
from deploy.tasks.detection.reading import read_detections
from deploy.tasks.detection.result import Detections
from deploy.tasks.detection.tiling import detect_in_tiles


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
        return read_detections(tensors, index, self.card, placement, threshold)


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
