"""OpenVINO's own NMS, for the pictures on which it is both quick and the same as Paddle's.

It is a second NMS beside `geometry.nms`, whose calls make the smallest YOLO 3 to 9% slower.
"""

import numpy as np

from deploy.backend.openvino_api import Value, ops
from deploy.card import Suppression
from deploy.geometry.overlap import just_above, sides
from deploy.geometry.rows import WIDTH, Rows

# It sorts and compares every candidate, where the NMS beside it stops early.
MOST_CANDIDATES = 2000
# Unequal scores within 1e-6 each rank above the other in its sort, which then leaves its array and
# corrupts the heap. From 16 up no two floats are so near, and a power of two changes no digit.
_SPREAD, _LEAST_SPREAD_SCORE = 2.0**120, 16.0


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
