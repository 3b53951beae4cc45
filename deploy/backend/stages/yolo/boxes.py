"""Paddle's yolo_box as OpenVINO nodes, for only the boxes that can pass a threshold.

On arrays this small, NumPy would spend more time on its calls than the nodes do on everything.
"""

from typing import NamedTuple

import numpy as np

from deploy.backend.openvino_api import Value, ops, ov
from deploy.backend.stages.yolo.heads import FIRST_CLASS, Geometry, read_head
from deploy.backend.stages.yolo.quick_nms import quick_rows
from deploy.backend.surgery import columns, reshaped
from deploy.card import Nms

_LARGEST_EXPONENT = np.float32(30)  # keeps the area of an unclipped box finite


class Decoded(NamedTuple):
    """One picture's tensors."""

    boxes: Value  # [n, 4], in the picture's pixels
    scores: Value  # [n, classes]
    rows: Value  # see quick_nms
    objectness: Value


def decode_heads(
    tensors: list[ov.Output], stage: Nms, picture: int, size: Value, floor: Value
) -> Decoded:
    """`size` is the picture's width and height, twice. Only scores above `floor` matter."""
    heads = [read_head(x, h, picture, floor) for x, h in zip(tensors, stage.heads, strict=True)]
    values, confidence, geometry, _ = zip(*heads, strict=True)
    values, confidence, geometry = (ops.concat(x, 0) for x in (values, confidence, geometry))
    # A score is the confidence times a probability, so it can be no higher.
    passing = reshaped(ops.non_zero(ops.greater(confidence, floor), "i32"), -1)
    # Decoding all boxes is quicker than decoding few, since nodes of fixed shape fuse.
    boxes = ops.gather(_corners(values, geometry, size), passing, 0)
    logits = columns(
        ops.gather(values, passing, 0), FIRST_CLASS, FIRST_CLASS + stage.heads[0].class_num
    )
    scores = ops.multiply(ops.sigmoid(logits), ops.gather(reshaped(confidence, -1, 1), passing, 0))

    objectness = ops.concat([reshaped(head.objectness, -1) for head in heads], 0)
    return Decoded(boxes, scores, quick_rows(boxes, scores, stage.suppression, floor), objectness)


def _corners(values: Value, geometry: Value, size: Value) -> Value:
    xy, wh = ops.split(ops.gather(values, [0, 1, 0, 1, 2, 3, 2, 3], 1), 1, 2).outputs()
    cell = Geometry.unpack(geometry)
    centre = ops.add(cell.origin, ops.multiply(ops.sigmoid(xy), cell.reach))
    offset = ops.multiply(ops.exp(ops.minimum(wh, _LARGEST_EXPONENT)), cell.prior)
    corners = ops.multiply(ops.add(centre, offset), size)
    return ops.minimum(ops.maximum(corners, cell.least), ops.add(cell.most, size))
