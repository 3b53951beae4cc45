"""Comparing two sets of text lines, and the maps that they were traced from."""

import numpy as np

from deploy.evaluation.verify.comparison import AgreementStats, Comparison, CountStatistic
from deploy.evaluation.verify.reference import ScoresReference
from deploy.evaluation.verify.tasks import Criteria
from deploy.evaluation.verify.tasks.detection import CRITERIA as OF_BOXES
from deploy.geometry.matching import best_likeness, partners
from deploy.tasks.detection.result import Detections

# One pixel that crosses the map's threshold moves a corner by one, and its growth by another.
_PIXELS, _SCORE, _NEAR_IOU = 2, 0.02, 0.5
_LINES = CountStatistic("lines matched", if_none="lines were not compared (neither side has one)")


class LineComparison(Comparison):
    kind = Detections

    def error(self, answer: Detections) -> float:
        matched, total = self._matched(answer, is_approximate=False)
        return 1 - matched / total if total else 0.0

    def count(self, answer: Detections, stats: AgreementStats) -> None:
        stats.add(_LINES, *self._matched(answer, stats.is_approximate))

    def _matched(self, answer: Detections, is_approximate: bool) -> tuple[int, int]:
        is_matched = (
            best_likeness(answer, self.theirs, heeds_scores=False) >= _NEAR_IOU
            if is_approximate
            else partners(answer, self.theirs, _PIXELS, _SCORE) >= 0
        )
        return int(np.sum(is_matched)), max(len(answer), len(self.theirs))


CRITERIA = Criteria(
    LineComparison, OF_BOXES.agreement, most_disagreement=0.12, reference=ScoresReference
)
