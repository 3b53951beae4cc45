"""The last step of a detector: from its tensors to the rows that its file's own NMS would give."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deploy.card import Nms
from deploy.runtime.decode import native_nms
from deploy.runtime.decode.nms import suppress
from deploy.runtime.plan import decoded_names


@lru_cache(maxsize=64)
def _just_below(score: float) -> float:
    return float(np.nextafter(np.float32(score), np.float32(-1)))


def score_floor(stage: Nms, threshold: float) -> float:
    """Only a better box can suppress another, so scores up to this can be dropped first."""
    return max(stage.suppression.score_threshold, _just_below(threshold), 0)


def picture_rows(
    stage: Nms, tensors: dict[str, NDArray[Any]], picture: int, floor: float
) -> NDArray[np.float32]:
    if stage.heads:
        boxes, scores, rows, _ = (tensors[name] for name in decoded_names(picture))
        if native_nms.are_usable(rows, boxes, stage.suppression):
            return rows
    else:
        boxes, scores = (tensors[name] for name in stage.inputs)
        if scores.ndim == 3:  # and not one picture's RoIs
            boxes, scores = boxes[picture], scores[picture].T
    return suppress(boxes, scores, stage.suppression, floor)
