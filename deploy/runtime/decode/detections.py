"""The last step of a detector: from its tensors to the rows that its file's own NMS would give."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from deploy.card import Nms
from deploy.runtime.decode import native_nms
from deploy.runtime.decode.nms import suppress
from deploy.runtime.plan import decoded_names


class Candidates(NamedTuple):
    """What NMS chooses from."""

    boxes: NDArray[Any]  # [n, 4], or [n, classes, 4]
    scores: NDArray[Any]  # [n, classes]

    @classmethod
    def of(cls, boxes: NDArray[Any], scores: NDArray[Any], picture: int) -> "Candidates":
        """From the inputs of Paddle's NMS, which hold a batch or else one picture's proposals."""
        return cls(boxes[picture], scores[picture].T) if scores.ndim == 3 else cls(boxes, scores)


@lru_cache(maxsize=64)
def _just_below(score: float) -> float:
    return float(np.nextafter(np.float32(score), np.float32(-1)))


def score_floor(stage: Nms, threshold: float) -> float:
    """Only a better box can suppress another, so scores up to this can be dropped first."""
    return max(stage.suppression.score_threshold, _just_below(threshold), 0)


def candidates_of(stage: Nms, tensors: dict[str, NDArray[Any]], picture: int) -> Candidates:
    names = decoded_names(picture)[:2] if stage.heads else stage.inputs
    boxes, scores = (tensors[name] for name in names)
    return Candidates.of(boxes, scores, picture)


def picture_rows(
    stage: Nms, tensors: dict[str, NDArray[Any]], picture: int, floor: float
) -> NDArray[np.float32]:
    boxes, scores = candidates_of(stage, tensors, picture)
    if stage.heads:
        rows = tensors[decoded_names(picture)[2]]
        if native_nms.are_usable(rows, boxes, stage.suppression):
            return rows
    return suppress(boxes, scores, stage.suppression, floor)
