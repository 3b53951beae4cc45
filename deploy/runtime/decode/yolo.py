"""Paddle's yolo_box as OpenVINO nodes, for only the boxes that can pass a threshold.

On arrays this small, NumPy would spend more time on its calls than the nodes do on everything.
"""

from typing import Any, NamedTuple

import numpy as np

from deploy.card import Nms
from deploy.runtime.decode.heads import read_head
from deploy.runtime.decode.native_nms import quick_rows
from deploy.runtime.openvino_api import ops
from deploy.runtime.surgery import columns, reshaped

_LARGEST_EXPONENT = np.float32(30)  # keeps the area of an unclipped box finite


class Decoded(NamedTuple):
    """One picture's tensors."""

    boxes: Any  # [n, 4], in the picture's pixels
    scores: Any  # [n, classes]
    rows: Any  # see native_nms
    objectness: Any


def decode_heads(tensors: list[Any], stage: Nms, picture: int, size: Any, floor: Any) -> Decoded:
    """`size` is the picture's width and height, twice. Only scores above `floor` matter."""
    heads = [read_head(x, h, picture, floor) for x, h in zip(tensors, stage.heads, strict=True)]
    values, confidence, geometry, _ = zip(*heads, strict=True)
    values, confidence, geometry = (ops.concat(x, 0) for x in (values, confidence, geometry))
    # A score is the confidence times a probability, so it can be no higher.
    passing = reshaped(ops.non_zero(ops.greater(confidence, floor), "i32"), -1)
    # Decoding all boxes is quicker than decoding few, since nodes of fixed shape fuse.
    boxes = ops.gather(_corners(values, geometry, size), passing, 0)
    logits = columns(ops.gather(values, passing, 0), 5, 5 + stage.heads[0].class_num)
    scores = ops.multiply(ops.sigmoid(logits), ops.gather(reshaped(confidence, -1, 1), passing, 0))

    objectness = ops.concat([reshaped(head.objectness, -1) for head in heads], 0)
    return Decoded(boxes, scores, quick_rows(boxes, scores, stage.suppression, floor), objectness)


def _corners(values: Any, geometry: Any, size: Any) -> Any:
    xy, wh = ops.split(ops.gather(values, [0, 1, 0, 1, 2, 3, 2, 3], 1), 1, 2).outputs()
    origin, reach, prior, least, most = ops.split(geometry, 1, 5).outputs()
    centre = ops.add(origin, ops.multiply(ops.sigmoid(xy), reach))
    offset = ops.multiply(ops.exp(ops.minimum(wh, _LARGEST_EXPONENT)), prior)
    corners = ops.multiply(ops.add(centre, offset), size)
    return ops.minimum(ops.maximum(corners, least), ops.add(most, size))
