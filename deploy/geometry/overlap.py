"""How far boxes overlap. A box is x1, y1, x2, y2 on an array's last axis, and arrays broadcast.

`offset` is 1 where, as with Paddle's `normalized=False`, a box includes its last row and column.
"""

from functools import cache

import numpy as np


def sides(boxes: np.ndarray) -> np.ndarray:
    return boxes[..., 2:] - boxes[..., :2]


def shared_sides(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The width and height of the intersection; negative along an axis on which they are apart."""
    return np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])


def area(boxes: np.ndarray, offset: int = 0) -> np.ndarray:
    """An inverted box has none."""
    width, height = boxes[..., 2] - boxes[..., 0], boxes[..., 3] - boxes[..., 1]
    return (width + offset) * (height + offset) * (np.minimum(width, height) >= 0)


def touch(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    gaps = np.maximum(a[..., :2] - b[..., 2:], b[..., :2] - a[..., 2:])
    return np.maximum(gaps[..., 0], gaps[..., 1]) <= 0


def iou(a: np.ndarray, b: np.ndarray, offset: int = 0) -> np.ndarray:
    """Intersection over union, as Paddle has it: two boxes with no area that touch give NaN."""
    lengths = shared_sides(a, b) + offset
    shared = lengths[..., 0] * lengths[..., 1]
    with np.errstate(all="ignore"):
        return np.where(touch(a, b), shared / (area(a, offset) + area(b, offset) - shared), 0)


@cache
def just_above(overlap: float) -> float:
    """OpenVINO suppresses at exactly the threshold; Paddle and ONNX Runtime only above it."""
    # The floor keeps the next float from being a denormal, which OpenVINO reads as 0.
    return float(np.nextafter(np.float32(np.clip(overlap, 1e-30, 1 - 1e-7)), np.float32(1)))
