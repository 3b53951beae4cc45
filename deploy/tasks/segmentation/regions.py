"""A mask's connected regions, as objects."""

from collections.abc import Iterable, Iterator

import cv2
import numpy as np

from deploy.tasks.base.result import names_of
from deploy.tasks.detection.masks import Patch
from deploy.tasks.detection.result import Detections


def regions_of(
    mask: np.ndarray,
    confidence: np.ndarray | None,
    classes: Iterable[int],
    labels: list[str],
    min_area: float,
) -> Detections:
    """Pixels that touch at a corner are connected."""
    found = [(i, patch) for i in classes for patch in _patches(mask == i, min_area)]
    scores = np.array(
        [1 if confidence is None else confidence[x.window][x.flags].mean() for _, x in found], "f"
    )
    class_id = np.array([i for i, _ in found], np.int64)
    boxes = np.array([patch.xyxy for _, patch in found], np.float32).reshape(-1, 4)
    regions = Detections(boxes, scores, class_id, names_of(labels, class_id))
    regions.set_patches([patch for _, patch in found], (mask.shape[0], mask.shape[1]))
    return regions[np.argsort(-scores, kind="stable")]


def _patches(flags: np.ndarray, min_area: float) -> Iterator[Patch]:
    _, numbers, stats, _ = cv2.connectedComponentsWithStats(flags.view(np.uint8), connectivity=8)
    for number in np.flatnonzero(stats[1:, cv2.CC_STAT_AREA] >= min_area) + 1:
        left, top, width, height = stats[number, :4].tolist()
        own = numbers[top : top + height, left : left + width] == number
        yield Patch.of(own, (flags.shape[0], flags.shape[1]), (top, left))
