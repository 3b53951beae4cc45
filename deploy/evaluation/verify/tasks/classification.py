"""Comparing two classifications: by their scores and their top class."""

import numpy as np

from deploy.evaluation.verify.comparison import (
    TENSOR_TOLERANCE,
    AgreementStats,
    Comparison,
    CountStatistic,
)
from deploy.evaluation.verify.tasks import Criteria
from deploy.tasks.classification import Classes

_TOP = CountStatistic("top-1 classes agree")


class ClassComparison(Comparison):
    kind = Classes

    def values(self, answer: Classes) -> np.ndarray:
        return answer.confidence[np.argsort(answer.class_id)]

    def error(self, answer: Classes) -> float:
        return max(super().error(answer), self._shortfall(answer))

    def count(self, answer: Classes, stats: AgreementStats) -> None:
        super().count(answer, stats)
        stats.add(_TOP, self._shortfall(answer) <= TENSOR_TOLERANCE, 1)

    def _shortfall(self, answer: Classes) -> float:
        """How far below its own best Paddle puts the answer's best class."""
        theirs = self.theirs
        score = theirs.confidence[np.isin(theirs.class_id, answer.class_id[:1])].max(initial=0)
        best = theirs.confidence.max(initial=1e-12)
        return float(1 - score / best) if len(theirs) else float(len(answer) > 0)


def _agreement(ours: Classes, theirs: Classes) -> tuple[float, float]:
    return float(ours.class_id[0] == theirs.class_id[0]), 1.0


CRITERIA = Criteria(ClassComparison, _agreement, most_disagreement=0.05)
