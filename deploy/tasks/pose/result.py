"""What a pose estimator gives."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from deploy.media.pictures import Picture, Pixels
from deploy.tasks.base.result import Listed, Record, rounded


@dataclass(eq=False)
class Keypoints(Listed):
    """Parallel arrays, with a row for each person. Index it as you would one of them."""

    xy: NDArray[np.float32]  # n × joints × 2
    confidence: NDArray[np.float32]  # n × joints
    class_id: NDArray[np.int64]
    names: list[str]
    threshold: float = field(default=0.5, repr=False)  # fainter joints are not drawn

    def to_list(self) -> list[Record]:
        joints = [
            [[*point, score] for point, score in zip(points, scores, strict=True)]
            for points, scores in zip(rounded(self.xy, 2), rounded(self.confidence, 6), strict=True)
        ]
        means = rounded(self.confidence.mean(1), 6)
        rows = zip(self.names, self.class_id.tolist(), means, joints, strict=True)
        return [
            dict(zip(("label", "class_id", "score", "keypoints"), x, strict=True)) for x in rows
        ]

    def draw(self, img: Picture) -> Pixels:
        self.overlay(pixels := self._pixels(img).copy())
        return pixels

    def overlay(self, pixels: Pixels) -> None:
        from deploy.tasks.pose.drawing import draw_skeletons

        draw_skeletons(pixels, self.xy, self.confidence >= self.threshold)
