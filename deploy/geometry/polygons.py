"""Rotated boxes. One is x, y for each of its corners in turn, on an array's last axis."""

import cv2
import numpy as np

from deploy.geometry.overlap import touch

_PAIRS_AT_ONCE = 4096


def bounds(polygons: np.ndarray) -> np.ndarray:
    """The upright boxes round them."""
    xs, ys = polygons[..., 0::2], polygons[..., 1::2]
    return np.stack([xs.min(-1), ys.min(-1), xs.max(-1), ys.max(-1)], -1)


def upright(boxes: np.ndarray) -> np.ndarray:
    """Upright boxes as polygons."""
    return boxes[..., [0, 1, 2, 1, 2, 3, 0, 3]]


def turned(boxes: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """Upright boxes, turned clockwise about their middles."""
    middles, halves = (boxes[:, 2:] + boxes[:, :2]) / 2, (boxes[:, 2:] - boxes[:, :2]) / 2
    spokes = halves @ np.array([[1, 1, -1, -1], [1j, -1j, -1j, 1j]]) * np.exp(1j * angles)[:, None]
    return (as_complex(middles) + spokes).view(np.float64).astype(np.float32)


def probiou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Of pairs of centre, size and angle, each taken as a Gaussian (Llerena and others, 2021)."""

    def spread(boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Half the covariance's trace, and the rest of it as one complex number."""
        along, across = boxes[:, 2:4].T.astype(float) ** 2 / 24
        return along + across, (along - across) * np.exp(2j * boxes[:, 4])

    (round_a, long_a), (round_b, long_b) = spread(a), spread(b)
    round_, long = (round_a + round_b) / 2, (long_a + long_b) / 2
    determinant, gap = round_**2 - abs(long) ** 2, as_complex(a[:, :2] - b[:, :2])[:, 0]
    apart = (round_ * abs(gap) ** 2 - (long * gap.conj() ** 2).real) / determinant / 8
    own = abs(a[:, 2:4].prod(1) * b[:, 2:4].prod(1)) / 144
    bhattacharyya = apart + np.log(determinant / own) / 2
    return 1 - np.sqrt(1 - np.exp(-bhattacharyya.clip(0)))


def enclosing(points: np.ndarray) -> np.ndarray:
    """The four corners that some points outline, or else the smallest rectangle round them."""
    hull = cv2.convexHull(np.asarray(points, np.float32).reshape(-1, 2))
    return np.ravel(hull if len(hull) == 4 else cv2.boxPoints(cv2.minAreaRect(hull)))


def area(polygons: np.ndarray) -> np.ndarray:
    return np.abs(_signed_area(as_complex(polygons)))


def shared_area(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Of two lists of convex polygons, pair by pair."""
    a, b = map(as_complex, np.broadcast_arrays(a, b))
    parts = [np.empty(0)]
    for start in range(0, len(a), _PAIRS_AT_ONCE):
        rest, window = a[start : start + _PAIRS_AT_ONCE], b[start : start + _PAIRS_AT_ONCE]
        turn = np.sign(_signed_area(window))[:, None]
        for corner in range(window.shape[1]):
            first, second = window[:, corner - 1, None], window[:, corner, None]
            rest = _on_inner_side(rest, first, (second - first) * turn)
        parts.append(np.abs(_signed_area(rest) * turn[:, 0]))
    return np.concatenate(parts)


def iou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """As in Paddle, a polygon with no area overlaps nothing."""
    shared = shared_area(a, b)
    return shared / np.maximum(area(a) + area(b) - shared, 1e-30)


def iou_table(a: np.ndarray, b: np.ndarray, is_crowd: np.ndarray | bool = False) -> np.ndarray:
    """Of each of `a` with each of `b`. With a crowd it is, as in COCO, the share of `a` inside."""
    table = np.zeros((len(a), len(b)))
    rows, columns = touch(bounds(a)[:, None], bounds(b)).nonzero()
    shared = shared_area(a[rows], b[columns])
    outside = np.where(np.broadcast_to(is_crowd, len(b))[columns], 0, area(b)[columns] - shared)
    table[rows, columns] = shared / np.maximum(area(a)[rows] + outside, 1e-30)
    return table


def as_complex(polygons: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(polygons, np.float64).view(np.complex128)


def _signed_area(points: np.ndarray) -> np.ndarray:
    points = points - points[..., :1]
    return (points.conj() * np.roll(points, -1, -1)).imag.sum(-1) / 2


def _on_inner_side(points: np.ndarray, origin: np.ndarray, edge: np.ndarray) -> np.ndarray:
    """Cut along a line. Corners beyond it move onto it, so that all polygons keep one length."""
    direction = np.exp(1j * np.angle(edge))
    along = (points - origin) / direction
    following = np.roll(along, -1, -1)
    kept = along.real + 1j * along.imag.clip(0)
    crosses = (along.imag > 0) != (following.imag > 0)
    share = along.imag / np.where(crosses, along.imag - following.imag, 1)
    crossing = np.where(crosses, along + (following - along) * share, kept)
    return np.stack([kept, crossing], -1).reshape(len(points), -1) * direction + origin
