"""Count agreement with Paddle in a user's terms: boxes, top-1, pixels, largest error."""

from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deploy.results import Classes, Detections, Embedding, Mask, Result
from deploy.runtime.probe import tensor_error
from deploy.tools.agreement import overlaps

SCORE_TOLERANCE = 0.002
CORNER_TOLERANCE = 0.5  # pixels
TENSOR_TOLERANCE = 0.001  # of a tensor's largest value
LEAST_PIXELS = 0.999
# Rounding to INT8 is chaotic: one flipped level moves boxes by pixels, in Paddle too.
QUANTISED_IOU, QUANTISED_SCORE, QUANTISED_SHARE, QUANTISED_TENSOR = 0.5, 0.3, 0.9, 0.25


def unmatched(found: Detections, other: Detections, tolerance: float = SCORE_TOLERANCE) -> int:
    """How many of `found` have no partner of their own. Ties with the last score may differ."""
    last = min(found.confidence.min(initial=1), other.confidence[-1]) if len(other) else -np.inf
    is_free, missed = np.ones(len(other), bool), 0
    for box, score, class_id in zip(found.xyxy, found.confidence, found.class_id, strict=True):
        # Far outside the picture, float32 itself is coarser than the tolerance.
        reach = max(CORNER_TOLERANCE, 1e-4 * np.abs(box).max())
        gaps = np.maximum(
            np.abs(other.xyxy - box).max(-1, initial=0) / reach,
            np.abs(other.confidence - score) / tolerance,
        )
        near = np.flatnonzero(is_free & (other.class_id == class_id) & (gaps <= 1))
        if len(near):
            is_free[near[gaps[near].argmin()]] = False
        else:
            missed += bool(score > last + tolerance)
    return missed


def boxes_missed(ours: Detections, theirs: Detections, tolerance: float = SCORE_TOLERANCE) -> int:
    return max(unmatched(ours, theirs, tolerance), unmatched(theirs, ours, tolerance))


class Tally:
    def __init__(self, is_quantised: bool) -> None:
        self._is_quantised = is_quantised
        self._agreed: Counter[str] = Counter()
        self._total: Counter[str] = Counter()
        self._largest_error: float | None = None

    def _count(self, what: str, agreed: int, total: int) -> None:
        self._agreed[what] += agreed
        self._total[what] += total

    def add_tensor(self, ours: NDArray[Any], theirs: NDArray[Any]) -> None:
        if theirs.dtype.kind == "f" or ours.size != theirs.size:
            self._largest_error = max(self._largest_error or 0.0, tensor_error(ours, theirs))
        else:
            self._count("pixels agree", int((ours.ravel() == theirs.ravel()).sum()), theirs.size)

    def add(self, ours: Result, theirs: Result) -> None:
        match ours, theirs:
            case Classes(), Classes():
                scores = [x.confidence[np.argsort(x.class_id)] for x in (ours, theirs)]
                self.add_tensor(*scores)
                is_best = scores[1][ours.class_id[0]] >= theirs.confidence[0] * (
                    1 - TENSOR_TOLERANCE
                )
                self._count("top-1 classes agree", int(is_best), 1)
            case Mask(), Mask():
                self.add_tensor(ours.mask, theirs.mask)
            case Embedding(), Embedding():
                self.add_tensor(ours.vector, theirs.vector)

    def add_boxes(
        self, ours: Detections, theirs: Detections, tolerance: float = SCORE_TOLERANCE
    ) -> None:
        if self._is_quantised:
            iou = overlaps(ours, theirs)
            sides = (iou.max(1, initial=0), ours), (iou.max(0, initial=0), theirs)
            sure = [best[found.confidence >= QUANTISED_SCORE] for best, found in sides]
            missed, total = max(int((x < QUANTISED_IOU).sum()) for x in sure), max(map(len, sure))
        else:
            missed = boxes_missed(ours, theirs, tolerance)
            total = max(len(ours), len(theirs))
        self._count("boxes matched", total - missed, total)

    @property
    def passed(self) -> bool:
        for what, total in self._total.items():
            least = LEAST_PIXELS if what == "pixels agree" else 1.0
            if self._agreed[what] < total * (QUANTISED_SHARE if self._is_quantised else least):
                return False
        return (self._largest_error or 0) <= (
            QUANTISED_TENSOR if self._is_quantised else TENSOR_TOLERANCE
        )

    def __str__(self) -> str:
        parts = [
            f"{self._agreed[what] / total:.3%} of {what}"
            if what == "pixels agree"
            else f"{self._agreed[what]} of {total} {what}"
            for what, total in self._total.items()
        ]
        if self._largest_error is not None:
            parts.append(f"largest error {self._largest_error:.1e} of the range")
        return ", ".join(parts)
