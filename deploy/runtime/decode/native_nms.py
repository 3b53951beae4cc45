"""OpenVINO's own NMS, for the pictures on which it is both quick and the same as Paddle's."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from deploy.card import Suppression
from deploy.overlaps import just_above
from deploy.runtime.openvino_api import ops

# It sorts and compares every candidate, where the NMS beside it stops early.
MOST_CANDIDATES = 2000


def quick_rows(boxes: Any, scores: Any, rule: Suppression, floor: Any) -> Any:
    """Nodes that give NMS's rows, or no row if there are too many candidates."""
    if rule.method != "hard" or rule.nms_top_k == 0:
        return ops.constant(np.empty((0, 6), np.float32))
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


def are_usable(rows: NDArray[Any], boxes: NDArray[Any], rule: Suppression) -> bool:
    """OpenVINO measures the overlap of boxes with no area otherwise than Paddle does.

    With `normalized` off, it also sees boxes under a pixel apart as touching, which can tip only
    very thin ones over the threshold. And it takes scores within 1e-6 for equal, which matters
    where `keep_top_k` cuts among them.
    """
    if len(rows) == rule.keep_top_k > 1 and rows[-2, 1] - rows[-1, 1] <= 1e-6:
        return False
    least = 0 if rule.normalized else 1 / just_above(rule.nms_threshold) - 1
    return len(rows) > 0 and (boxes[:, 2:] - boxes[:, :2]).min() > least
