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


def quick_rows(boxes: Value, scores: Value, rule: Suppression, floor: Value) -> Value:
    """Nodes that give NMS's rows, or no row if there are too many candidates."""
    if rule.method != "hard" or rule.nms_top_k == 0:
        return ops.constant(np.empty((0, WIDTH), np.float32))
    passes = ops.convert(ops.greater(scores, floor), np.float32)
    are_few = ops.less_equal(ops.reduce_sum(passes, [0, 1]), np.float32(MOST_CANDIDATES))
    scores = ops.multiply(ops.multiply(scores, passes), ops.convert(are_few, np.float32))
    nms = ops.multiclass_nms(
        ops.unsqueeze(boxes, 0),
        ops.unsqueeze(ops.transpose(scores, [1, 0]), 0),
        sort_result_type="score",
        output_type="i32",
        iou_threshold=just_above(rule.nms_threshold),
        score_threshold=float(np.finfo(np.float32).tiny),
        nms_top_k=max(rule.nms_top_k, -1),
        keep_top_k=max(rule.keep_top_k, -1),
        background_class=max(rule.background_label, -1),
        normalized=rule.normalized,
    )
    return nms.output(0)


def are_usable(table: np.ndarray, boxes: np.ndarray, rule: Suppression) -> bool:
    """OpenVINO measures the overlap of boxes with no area otherwise than Paddle does.

    With `normalized` off, it also sees boxes under a pixel apart as touching, which can tip only
    very thin ones over the threshold. And it takes scores within 1e-6 for equal, which matters
    where `keep_top_k` cuts among them.
    """
    scores = Rows.unpack(table).confidence
    if len(scores) == rule.keep_top_k > 1 and scores[-2] - scores[-1] <= 1e-6:
        return False
    least = 0 if rule.normalized else 1 / just_above(rule.nms_threshold) - 1
    return len(scores) > 0 and sides(boxes).min() > least
