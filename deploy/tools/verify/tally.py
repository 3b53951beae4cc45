"""Count agreement with Paddle in a user's terms: boxes, top-1, pixels, largest error."""

from collections import Counter
from typing import Any

import numpy as np

from deploy.results import Classes, Detections
from deploy.runtime.probe import tensor_error
from deploy.tools.agreement import overlaps
from deploy.tools.verify.comparisons import (
    TENSOR_TOLERANCE,
    BoxComparison,
    Comparison,
    top_shortfall,
    values_of,
)
from deploy.tools.verify.trial import Outcome

_BOXES, _PIXELS, _TOP = "boxes matched", "pixels agree", "top-1 classes agree"


class Tally:
    def __init__(self) -> None:
        self.passed = True
        self._agreed: Counter[str] = Counter()
        self._total: Counter[str] = Counter()
        self._excused = 0
        self._largest_error: float | None = None

    def add(self, outcome: Outcome) -> None:
        for each in outcome.reported:
            self.count(each.ours, each)
        self.passed = self._still_passes(outcome)

    def _still_passes(self, outcome: Outcome) -> bool:
        return self.passed and all(each.passed for each in outcome.all)

    def count(self, answer: Any, comparison: Comparison) -> None:
        if isinstance(comparison, BoxComparison):
            return self._count_boxes(answer, comparison)
        ours, theirs = values_of(answer), values_of(comparison.theirs)
        if theirs.dtype.kind == "f" or ours.size != theirs.size:
            self._largest_error = max(self._largest_error or 0.0, tensor_error(ours, theirs))
        else:
            self._add(_PIXELS, int((ours.ravel() == theirs.ravel()).sum()), theirs.size)
        if isinstance(answer, Classes):
            self._add(_TOP, top_shortfall(answer, comparison.theirs) <= TENSOR_TOLERANCE, 1)

    def _count_boxes(self, found: Detections, comparison: BoxComparison) -> None:
        pairing = comparison.pair(found, comparison.theirs)
        self._add(_BOXES, pairing.paired, pairing.total)
        self._excused += pairing.excused

    def _add(self, what: str, agreed: int, total: int) -> None:
        self._agreed[what] += agreed
        self._total[what] += total

    def __str__(self) -> str:
        parts = []
        for what, total in self._total.items():
            if what == _PIXELS:
                parts.append(f"{self._agreed[what] / total:.3%} of {what}")
            elif not total:
                parts.append("boxes were not compared (neither side has one)")
            else:
                parts.append(f"{self._agreed[what]} of {total} {what}")
            if what == _BOXES and self._excused:
                parts.append(f"{self._excused} excused as tied at a limit of NMS")
        if self._largest_error is not None:
            parts.append(f"largest error {self._largest_error:.1e} of the range")
        return ", ".join(parts)


class RoughTally(Tally):
    """For an INT8 file of a float model, which is meant to be near it and not the same."""

    IOU, SCORE, SHARE, ERROR = 0.5, 0.3, 0.9, 0.25
    RULE = (
        f"The file is INT8 and Paddle's model is not, so it need only be near: {SHARE:.0%} of "
        f"pixels, of top-1 classes and of boxes from a score of {SCORE} (at IoU {IOU}), and "
        f"tensors within {ERROR} of their range. `deploy eval` measures what INT8 costs."
    )

    def _still_passes(self, outcome: Outcome) -> bool:
        agrees = all(self._agreed[what] >= self.SHARE * n for what, n in self._total.items())
        return agrees and (self._largest_error or 0) <= self.ERROR

    def _count_boxes(self, found: Detections, comparison: BoxComparison) -> None:
        iou = overlaps(found, comparison.theirs)
        sides = (iou.max(1, initial=0), found), (iou.max(0, initial=0), comparison.theirs)
        sure = [best[each.confidence >= self.SCORE] for best, each in sides]
        missed, total = max(np.count_nonzero(x < self.IOU) for x in sure), max(map(len, sure))
        self._add(_BOXES, total - int(missed), total)
