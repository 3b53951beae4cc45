"""What a pose estimator gives, and its skeletons on a picture."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from deploy.media.drawing_style import Sheet
from deploy.media.pictures.decoding import Picture, Pixels
from deploy.support.wording import counted
from deploy.tasks.base.result import Listed, Record, rounded

# By the number of joints: chains of them for the middle, the left and the right.
_SKELETONS = {
    17: (  # COCO
        [[5, 6, 12, 11, 5]],
        [[0, 1, 3], [5, 7, 9], [11, 13, 15]],
        [[0, 2, 4], [6, 8, 10], [12, 14, 16]],
    ),
    16: ([[6, 7, 8, 9]], [[6, 3, 4, 5], [7, 13, 14, 15]], [[6, 2, 1, 0], [7, 12, 11, 10]]),  # MPII
}


def draw_skeletons(pixels: Pixels, xy: np.ndarray, is_seen: np.ndarray) -> None:
    """In place. Joints of an unknown kind get no bones."""
    sheet, sides = Sheet(pixels), _SKELETONS.get(xy.shape[1], ())
    side_of = {joint: side for side, chains in enumerate(sides) for x in chains for joint in x}
    for points, seen in zip(xy, is_seen, strict=True):
        for side, chains in enumerate(sides):
            for bone in (list(bone) for chain in chains for bone in pairwise(chain)):
                if seen[bone].all():
                    sheet.line(points[bone], side)
        for joint in np.flatnonzero(seen).tolist():
            sheet.dot(points[joint], side_of.get(joint, 0) if sides else joint)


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
        draw_skeletons(pixels, self.xy, self.confidence >= self.threshold)
