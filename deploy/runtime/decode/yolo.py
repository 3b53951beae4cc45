"""Paddle's yolo_box, for only the cells that can pass a threshold."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deploy.card import Size, YoloHead

Floats = NDArray[Any]

_LARGEST_EXPONENT = 30  # keeps the area of an unclipped box finite


def sigmoid(x: Floats) -> Floats:
    y = np.minimum(-x, 87)  # where exp would overflow, the result is 0 anyway
    np.exp(y, out=y)
    y += 1
    return np.reciprocal(y, out=y)


def decode_heads(
    tensors: list[Floats], heads: list[YoloHead], size: Size, floor: float
) -> tuple[Floats, Floats]:
    """Boxes [n, 4] and scores [n, classes], from heads of [rows, columns, channels]."""
    parts = [_passing(x, head, floor) for x, head in zip(tensors, heads, strict=True)]
    # All heads go on together: on arrays this small, the time is in the number of calls.
    values, confidence, geometry = map(np.concatenate, zip(*parts, strict=True))
    origin, reach, prior, least, most = geometry.T.reshape(5, 2, -1)

    picture = np.array(size[::-1], np.float32)[:, None]
    centre = (origin + sigmoid(values[:, :2].T) * reach) * picture
    half = np.exp(np.minimum(values[:, 2:4].T, _LARGEST_EXPONENT)) * prior * picture
    low, high = np.maximum(centre - half, least), np.minimum(centre + half, most + picture)
    scores = sigmoid(values[:, 5:])
    scores *= confidence[:, None]
    return np.concatenate([low, high]).T, scores


def _passing(x: Floats, head: YoloHead, floor: float) -> tuple[Floats, Floats, Floats]:
    """The values, confidence and geometry of each box that can pass, by anchor, row and column."""
    (rows, columns, _), count = x.shape, len(head.anchors) // 2
    cells = x.reshape(rows * columns, -1)
    values = cells[:, count * head.iou_aware :].reshape(rows * columns, count, -1)

    confidence = sigmoid(values[:, :, 4].T)
    if head.iou_aware:
        factor = head.iou_aware_factor
        confidence = confidence ** (1 - factor) * sigmoid(cells[:, :count].T) ** factor
    # A score is the confidence times a probability, so it can be no higher.
    anchor, cell = np.nonzero(confidence >= max(head.conf_thresh, floor))
    geometry = _geometry(
        rows, columns, tuple(head.anchors), head.downsample_ratio, head.scale_x_y, head.clip_bbox
    )
    return values[cell, anchor], confidence[anchor, cell], geometry[anchor, cell]


@lru_cache(maxsize=64)
def _geometry(
    rows: int, columns: int, anchors: tuple[float, ...], stride: int, scale_x_y: float, clips: bool
) -> Floats:
    """[anchors, cells, 10]: five (x, y) pairs.

    As shares of the picture: where the centre's range starts, its length, and half the prior.
    In pixels: the lowest corner allowed, and the highest, counted from the picture's end.
    """
    grid = np.array([columns, rows])
    cell = np.dstack(np.meshgrid(range(columns), range(rows))).reshape(1, -1, 2)
    pairs = (
        (cell - (scale_x_y - 1) / 2) / grid,
        scale_x_y / grid,
        np.reshape(anchors, (-1, 1, 2)) / (2 * stride * grid),
        *np.array([[0], [-1]] if clips else [[-np.inf], [np.inf]]),
    )
    return np.concatenate(np.broadcast_arrays(*pairs), axis=-1, dtype=np.float32)
