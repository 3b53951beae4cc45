"""What a pose estimator gives."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from deploy.media.pictures.decoding import Picture, Pixels
from deploy.media.skeletons import draw_skeletons
from deploy.support.wording import counted
from deploy.tasks.base.result import Listed, Record, listed_joints, rounded


@dataclass(eq=False, repr=False)
class Keypoints(Listed):
    """Parallel arrays, with a row for each person. Index it as you would one of them."""

    xy: NDArray[np.float32]  # n × joints × 2
    confidence: NDArray[np.float32]  # n × joints
    class_id: NDArray[np.int64]
    names: list[str]
    threshold: float = 0.5  # fainter joints are not drawn

    _columns = ("label", "class_id", "score", "keypoints")

    def _summary(self) -> str:
        return f"{counted(len(self), 'object')} with {counted(self.xy.shape[1], 'keypoint')}"

    def to_list(self) -> list[Record]:
        joints = listed_joints(self.xy, self.confidence)
        means = rounded(self.confidence.mean(1), 6)
        rows = zip(self.names, self.class_id.tolist(), means, joints, strict=True)
        return [
            dict(zip(("label", "class_id", "score", "keypoints"), x, strict=True)) for x in rows
        ]

    def draw(self, img: Picture) -> Pixels:
        self.overlay(pixels := self._pixels(img).copy())
        return pixels

    def overlay(self, pixels: Pixels) -> None:
        draw_skeletons(pixels, self.xy, self.confidence >= self.threshold)
