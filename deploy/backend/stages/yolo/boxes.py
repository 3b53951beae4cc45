"""Paddle's yolo_box and NMS as OpenVINO nodes, for only the boxes that can pass a threshold."""

from typing import NamedTuple

import numpy as np

from deploy.backend.graph.editing import columns, reshaped
from deploy.backend.openvino_api import Value, ops, ov
from deploy.backend.stages.yolo.heads import FIRST_CLASS, Geometry, read_head
from deploy.card import Nms, Suppression
from deploy.geometry.detector_outputs import WIDTH, Rows
from deploy.geometry.overlap import just_above, sides

# It sorts and compares every candidate, where the NMS beside it stops early.
MOST_CANDIDATES = 2000
# Unequal scores within 1e-6 each rank above the other in its sort, which then leaves its array and
# corrupts the heap. From 16 up no two floats are so near, and a power of two changes no digit.
_SPREAD, _LEAST_SPREAD_SCORE = 2.0**120, 16.0

_LARGEST_EXPONENT = np.float32(30)  # keeps the area of an unclipped box finite


def quick_rows(boxes: Value, scores: Value, rule: Suppression, floor: Value) -> Value:
    """Nodes that give NMS's rows, or no row if there are too many candidates."""
    if rule.method != "hard" or rule.nms_top_k == 0:
        return ops.constant(np.empty((0, WIDTH), np.float32))
    passes = ops.convert(ops.greater(scores, floor), np.float32)
    are_few = ops.less_equal(ops.reduce_sum(passes, [0, 1]), np.float32(MOST_CANDIDATES))
    factor = ops.multiply(ops.convert(are_few, np.float32), np.float32(_SPREAD))
    scores = ops.multiply(ops.multiply(scores, passes), factor)
    nms = ops.multiclass_nms(
        ops.unsqueeze(boxes, 0),
        ops.unsqueeze(ops.transpose(scores, [1, 0]), 0),
        sort_result_type="score",
        output_type="i32",
        iou_threshold=just_above(rule.nms_threshold),
        score_threshold=_LEAST_SPREAD_SCORE,
        nms_top_k=max(rule.nms_top_k, -1),
        keep_top_k=max(rule.keep_top_k, -1),
        background_class=max(rule.background_label, -1),
        normalized=rule.normalized,
    )
    undoing = Rows(np.ones(1), np.full(1, 1 / _SPREAD), np.ones((1, 4))).pack()
    return ops.multiply(nms.output(0), undoing)


def are_usable(table: np.ndarray, boxes: np.ndarray, rule: Suppression) -> bool:
    """OpenVINO measures the overlap of boxes with no area otherwise than Paddle does.

    With `normalized` off, it also sees boxes under a pixel apart as touching, which can tip only
    very thin ones over the threshold.
    """
    least = 0 if rule.normalized else 1 / just_above(rule.nms_threshold) - 1
    return len(table) > 0 and sides(boxes).min() > least


class DecodedBoxes(NamedTuple):
    """One picture's tensors."""

    boxes: Value  # [n, 4], in the picture's pixels
    scores: Value  # [n, classes]
    rows: Value  # see quick_nms
    objectness: Value


def decode_heads(
    tensors: list[ov.Output], stage: Nms, picture: int, size: Value, floor: Value
) -> DecodedBoxes:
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
    return DecodedBoxes(
        boxes, scores, quick_rows(boxes, scores, stage.suppression, floor), objectness
    )


def _corners(values: Value, geometry: Value, size: Value) -> Value:
    xy, wh = ops.split(ops.gather(values, [0, 1, 0, 1, 2, 3, 2, 3], 1), 1, 2).outputs()
    cell = Geometry.unpack(geometry)
    centre = ops.add(cell.origin, ops.multiply(ops.sigmoid(xy), cell.reach))
    offset = ops.multiply(ops.exp(ops.minimum(wh, _LARGEST_EXPONENT)), cell.prior)
    corners = ops.multiply(ops.add(centre, offset), size)
    return ops.minimum(ops.maximum(corners, cell.least), ops.add(cell.most, size))
