"""Detect in overlapping pieces of a large picture, and merge the boxes across the seams."""

import math
from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np

from deploy.card import Size
from deploy.geometry import polygons
from deploy.geometry.overlap import area, shared_sides, sides, touch
from deploy.media.pictures.decoding import Pixels
from deploy.tasks.detection.masks import Patch
from deploy.tasks.detection.result import Detections

_OVERLAP = 0.2
_SEAM_MARGIN = 0.02  # of a tile's side: a box this near a seam may be cut by it
_SAME_OBJECT = 0.5


def _starts(side: int, tile: int) -> list[int]:
    count = math.ceil(max(side - tile, 0) / (tile * (1 - _OVERLAP))) + 1
    return np.linspace(0, max(side - tile, 0), count).round().astype(int).tolist()


def detect_in_tiles(
    picture: Pixels, tile: Size, predict: Callable[[Pixels], Detections]
) -> Detections:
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
        found = found.moved((height, width), (top, left))
        at_start = (found.xyxy[:, :2] < start + margin) & (start > 0)
        at_end = (found.xyxy[:, 2:] > end - margin) & (end < (width, height))
        parts.append(found)
        is_cut.append((at_start | at_end).any(axis=1))

    origin = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
    return merge(Detections.joined(parts), origin, np.concatenate(is_cut))


def merge(found: Detections, origin: np.ndarray, is_cut: np.ndarray) -> Detections:
    """Each object once. `origin` numbers each box's tile, and `is_cut` marks those at a seam.

    Whole boxes choose first, and absorb their copies and fragments from other tiles. A fragment
    that is left grows by those that continue it, until none does.
    """
    boxes, patches = found.outline.copy(), found.patches
    shape = _UPRIGHT if found.corners is None else _ROTATED
    is_free, kept = np.ones(len(found), bool), []
    for best in np.lexsort((-found.confidence, is_cut)):
        if not is_free[best]:
            continue
        is_free[best] = False
        kept.append(best)
        is_rival = (found.class_id == found.class_id[best]) & (origin != origin[best])
        while len(
            rivals := np.flatnonzero(is_free & is_rival & touch(found.xyxy[best], found.xyxy))
        ):
            is_same = _repeat(boxes[rivals], is_cut[rivals], boxes[best], shape)
            if is_cut[best]:
                is_same |= shape.continue_(boxes[rivals], boxes[best])
            is_free[rivals[is_same]] = False
            if not (is_cut[best] and is_same.any()):
                break
            pieces = [best, *rivals[is_same]]
            boxes[best] = shape.around(boxes[pieces])
            found.xyxy[best] = polygons.bounds(boxes[best])
            if (joints := found.keypoints) is not None:  # each from the piece that is surest of it
                surest = np.take(pieces, joints[pieces, :, 2].argmax(0))
                joints[best] = joints[surest, np.arange(joints.shape[1])]
            if patches:
                patches[best] = Patch.union([patches[row] for row in pieces])
    if found.corners is not None:
        found.corners = boxes.reshape(-1, 4, 2)
    if patches:
        found.set_patches(patches, patches[0].picture)
    return found[sorted(kept, key=lambda row: -found.confidence[row])]


def _repeat(
    others: np.ndarray, are_cut: np.ndarray, box: np.ndarray, shape: "_BoxKind"
) -> np.ndarray:
    """A whole box must be much like this one; a fragment need only lie mostly inside it."""
    shared, areas = shape.shared_area(box, others), shape.area(others)
    return shared > _SAME_OBJECT * np.where(are_cut, areas, areas + shape.area(box) - shared)


def _continue(others: np.ndarray, box: np.ndarray) -> np.ndarray:
    """They overlap the box, and line up with it in width or in height."""
    shared = shared_sides(box, others).clip(0)
    spanned = sides(box) + sides(others) - shared
    return shared.all(1) & (shared > _SAME_OBJECT * spanned).any(1)


def _continue_rotated(others: np.ndarray, box: np.ndarray) -> np.ndarray:
    """The same, as seen along the box's own sides."""
    turn = np.exp(-1j * np.arctan2(*(box[2:4] - box[:2])[::-1]))
    turned = [(polygons.as_complex(x) * turn).view(float) for x in (others, box)]
    return _continue(*map(polygons.bounds, turned))


def _around_rotated(pieces: np.ndarray) -> np.ndarray:
    return cv2.boxPoints(cv2.minAreaRect(pieces.reshape(-1, 2))).ravel()


class _BoxKind(NamedTuple):
    area: Callable[[np.ndarray], np.ndarray]
    shared_area: Callable[[np.ndarray, np.ndarray], np.ndarray]
    continue_: Callable[[np.ndarray, np.ndarray], np.ndarray]
    around: Callable[[np.ndarray], np.ndarray]


_UPRIGHT = _BoxKind(
    area,
    lambda a, b: shared_sides(a, b).clip(0).prod(1),
    _continue,
    lambda pieces: np.concatenate([pieces[:, :2].min(0), pieces[:, 2:].max(0)]),
)
_ROTATED = _BoxKind(polygons.area, polygons.shared_area, _continue_rotated, _around_rotated)
