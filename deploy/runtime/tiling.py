"""Detect in overlapping pieces of a large picture, and merge the boxes across the seams."""

import math
from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deploy.card import Size
from deploy.geometry.placement import Placement
from deploy.media.pictures import Pixels
from deploy.results import Detections

_OVERLAP = 0.2
_SEAM_MARGIN = 0.02  # of a tile's side: a box this near a seam may be cut by it
_SAME_OBJECT = 0.5


def _starts(side: int, tile: int) -> list[int]:
    count = math.ceil(max(side - tile, 0) / (tile * (1 - _OVERLAP))) + 1
    return np.linspace(0, max(side - tile, 0), count).round().astype(int).tolist()


def detect(picture: Pixels, tile: Size, predict: Callable[[Pixels], Detections]) -> Detections:
    """The whole picture is searched too, for objects larger than a tile."""
    (height, width), (rows, columns) = picture.shape[:2], tile
    parts = [predict(picture)]
    if height <= rows and width <= columns:
        return parts[0]
    is_cut = [np.zeros(len(parts[0]), bool)]
    margin = np.array([columns, rows]) * _SEAM_MARGIN
    for top, left in product(_starts(height, rows), _starts(width, columns)):
        found = predict(picture[top : top + rows, left : left + columns])
        start, end = np.array([left, top]), np.array([left + columns, top + rows])
        found.xyxy = Placement.unscaled((height, width), tile, (top, left)).to_picture(found.xyxy)
        at_start = (found.xyxy[:, :2] < start + margin) & (start > 0)
        at_end = (found.xyxy[:, 2:] > end - margin) & (end < (width, height))
        parts.append(found)
        is_cut.append((at_start | at_end).any(axis=1))

    joined = Detections(
        np.concatenate([part.xyxy for part in parts]),
        np.concatenate([part.confidence for part in parts]),
        np.concatenate([part.class_id for part in parts]),
        [name for part in parts for name in part.names],
    )
    origin = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
    return merge(joined, origin, np.concatenate(is_cut))


def merge(found: Detections, origin: NDArray[Any], is_cut: NDArray[Any]) -> Detections:
    """Whole boxes absorb their copies and fragments; fragments that continue each other join."""
    boxes, sides = found.xyxy, found.xyxy[:, 2:] - found.xyxy[:, :2]
    is_open, kept = np.ones(len(found), bool), []
    for best in np.lexsort((-found.confidence, is_cut)):
        if not is_open[best]:
            continue
        is_open[best] = False
        kept.append(best)
        rivals = np.flatnonzero(
            is_open & (found.class_id == found.class_id[best]) & (origin != origin[best])
        )
        while len(rivals):
            own, others = boxes[best, 2:] - boxes[best, :2], sides[rivals]
            low, high = (
                np.maximum(boxes[best, :2], boxes[rivals, :2]),
                np.minimum(boxes[best, 2:], boxes[rivals, 2:]),
            )
            shared = (high - low).clip(0)
            union = own.prod() + others.prod(1) - shared.prod(1)
            is_same = shared.prod(1) > _SAME_OBJECT * np.where(
                is_cut[rivals], others.prod(1), union
            )
            if is_cut[best]:
                lines_up = (shared > _SAME_OBJECT * (own + others - shared)).any(1)
                is_same |= lines_up & shared.all(1)
            same, rivals = rivals[is_same], rivals[~is_same]
            is_open[same] = False
            if not (is_cut[best] and len(same)):
                break
            pieces = boxes[[best, *same]]
            boxes[best] = [*pieces[:, :2].min(0), *pieces[:, 2:].max(0)]
    return found[sorted(kept, key=lambda row: -found.confidence[row])]
