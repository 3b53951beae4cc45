"""Paddle's yolo_box, for only the cells that can pass a threshold."""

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
    parts = [_decode(x, head, size, floor) for x, head in zip(tensors, heads, strict=True)]
    boxes, scores = zip(*parts, strict=True)
    return np.concatenate(boxes), np.concatenate(scores)


def _decode(x: Floats, head: YoloHead, size: Size, floor: float) -> tuple[Floats, Floats]:
    (rows, columns, _), count = x.shape, len(head.anchors) // 2
    cells = x.reshape(rows * columns, -1)
    values = cells[:, count * head.iou_aware :].reshape(rows * columns, count, -1)

    confidence = sigmoid(values[:, :, 4].T)
    if head.iou_aware:
        factor = head.iou_aware_factor
        confidence = confidence ** (1 - factor) * sigmoid(cells[:, :count].T) ** factor
    # A score is the confidence times a probability, so it can be no higher.
    anchor, cell = np.nonzero(confidence >= max(head.conf_thresh, floor))
    chosen = values[cell, anchor]
    squashed = sigmoid(chosen)

    grid = np.array([columns, rows], np.float32)
    picture = np.array(size[::-1], np.float32)
    corner = np.stack(np.divmod(cell, columns)[::-1], axis=1).astype(np.float32)
    centre = (corner + squashed[:, :2] * head.scale_x_y - (head.scale_x_y - 1) / 2) * (
        picture / grid
    )
    priors = np.array(head.anchors, np.float32).reshape(-1, 2) * (
        picture / (2 * head.downsample_ratio * grid)
    )
    half = np.exp(np.minimum(chosen[:, 2:4], _LARGEST_EXPONENT)) * priors[anchor]
    low, high = centre - half, centre + half
    if head.clip_bbox:
        low, high = np.maximum(low, 0), np.minimum(high, picture - 1)
    return np.concatenate([low, high], axis=1), squashed[:, 5:] * confidence[anchor, cell, None]
