"""Lines of text as PaddleOCR finds, orders and cuts them out. Corners are [4, 2] arrays of x, y."""

from collections.abc import Iterator

import cv2
import numpy as np
import pyclipper

from deploy.card.readouts import TextDetectionReadout

_LEAST_SIDE, _LEAST_GROWN_SIDE = 3, 5
_SAME_ROW_PIXELS = 10
_TALL = 1.5  # a crop that is so much higher than wide holds vertical text


def smallest_rectangle(points: np.ndarray) -> tuple[np.ndarray, float]:
    """Its corners, clockwise from the top left, and its shorter side."""
    rectangle = cv2.minAreaRect(points)
    by_x = sorted(cv2.boxPoints(rectangle).tolist(), key=lambda point: point[0])
    left, right = ((a, b) if a[1] < b[1] else (b, a) for a, b in (by_x[:2], by_x[2:]))
    return np.array([left[0], *right, left[1]], np.float32), min(rectangle[1])


def traced(
    scores: np.ndarray, rule: TextDetectionReadout, threshold: float
) -> Iterator[tuple[np.ndarray, float]]:
    """The post-processing of DB (Liao and others, 2020): each line's corners, and its score."""
    marks = (scores > rule.pixel_threshold).view(np.uint8)
    marks = cv2.dilate(marks, np.ones((2, 2), np.uint8)) if rule.dilates else marks
    for outline in cv2.findContours(marks, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]:
        corners, side = smallest_rectangle(outline)
        if side < _LEAST_SIDE:
            continue
        score = _mean_inside(scores, outline[:, 0] if rule.scores_outline else corners)
        if score >= threshold and len(grown := _grown(corners, rule.unclip)):
            corners, side = smallest_rectangle(grown)
            if side >= _LEAST_GROWN_SIDE:
                yield corners, score


def _mean_inside(scores: np.ndarray, polygon: np.ndarray) -> float:
    last = np.array(scores.shape[::-1]) - 1
    near, far = (
        x.clip(0, last).astype(int) for x in (np.floor(polygon.min(0)), np.ceil(polygon.max(0)))
    )
    window = scores[near[1] : far[1] + 1, near[0] : far[0] + 1]
    is_inside = np.zeros(window.shape, np.uint8)
    cv2.fillPoly(is_inside, [(polygon - near.astype(polygon.dtype)).astype(np.int32)], 1)
    return float(cv2.mean(window, is_inside)[0])


def _grown(corners: np.ndarray, unclip: float) -> np.ndarray:
    """The network marks a shrunken line. Clipper's rounding shows in the crop, so it does this."""
    offset = pyclipper.PyclipperOffset()
    offset.AddPath(corners.tolist(), pyclipper.JT_ROUND, pyclipper.ET_CLOSEDPOLYGON)
    outlines = offset.Execute(cv2.contourArea(corners) * unclip / cv2.arcLength(corners, True))
    return np.array(outlines[0] if outlines else [], np.int32)


def reading_order(corners: np.ndarray) -> list[int]:
    """From the top down, and from the left among lines that start at about one height."""
    starts, order = corners[:, 0].tolist(), list[int]()
    for line in np.lexsort(corners[:, 0].T).tolist():
        (x, y), place = starts[line], len(order)
        while place:
            earlier_x, earlier_y = starts[order[place - 1]]
            if abs(y - earlier_y) >= _SAME_ROW_PIXELS or x >= earlier_x:
                break
            place -= 1
        order.insert(place, line)
    return order


def straightened(pixels: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """The line's pixels, lying flat. Of size 0 if it has none."""
    corners, _ = smallest_rectangle(np.nan_to_num(corners).astype(np.int32))
    top, right, bottom, left = np.linalg.norm(corners - np.roll(corners, -1, 0), axis=1)
    width, height = int(max(top, bottom)), int(max(left, right))
    if not (width and height):
        return pixels[:0, :0]
    flat = np.array([[0, 0], [width, 0], [width, height], [0, height]], np.float32)
    x, y = corners[0].astype(int).clip(0).tolist()
    crop = pixels[y : y + height, x : x + width]
    # Most lines lie flat already, and a warp would only copy them slowly.
    if crop.shape[:2] != (height, width) or not np.array_equal(corners, flat + np.array([x, y])):
        matrix = cv2.getPerspectiveTransform(corners, flat)
        crop = cv2.warpPerspective(
            pixels, matrix, (width, height), None, cv2.INTER_CUBIC, cv2.BORDER_REPLICATE
        )
    return np.rot90(crop) if height >= _TALL * width else crop
