"""Comparing two sets of keypoints: by their positions and their confidences."""

import numpy as np

from deploy.backend.probe import tensor_error
from deploy.evaluation.verify.comparison import (
    AgreementStats,
    Comparison,
    CountStatistic,
    SizeStatistic,
)
from deploy.evaluation.verify.tasks import Criteria
from deploy.tasks.pose.result import Keypoints

_NEAR = 0.02  # of the skeleton's extent
_JOINTS, _MOVES = CountStatistic("joints matched"), SizeStatistic("joints moved", "{:.2f} px")


def _moves(ours: Keypoints, theirs: Keypoints) -> tuple[np.ndarray, float]:
    """In pixels, and the extent to set them against."""
    extent = np.ptp(theirs.xy, axis=1).max(initial=1)
    return np.linalg.norm(ours.xy - theirs.xy, axis=-1).ravel(), float(extent)


class KeypointComparison(Comparison):
    kind = Keypoints

    def values(self, answer: Keypoints) -> np.ndarray:
        return answer.confidence

    def error(self, answer: Keypoints) -> float:
        return max(super().error(answer), tensor_error(answer.xy, self.theirs.xy))

    def count(self, answer: Keypoints, stats: AgreementStats) -> None:
        super().count(answer, stats)
        moves, extent = _moves(answer, self.theirs)
        stats.add(_JOINTS, int((moves <= _NEAR * extent).sum()), len(moves))
        stats.add_sizes(_MOVES, moves.tolist())


def _agreement(ours: Keypoints, theirs: Keypoints) -> tuple[float, float]:
    """A joint counts by its squared confidence, since a hidden one may be anywhere."""
    (moves, extent), weights = _moves(ours, theirs), theirs.confidence.ravel().clip(0) ** 2
    return float(weights @ (moves <= _NEAR * extent)), float(weights.sum())


CRITERIA = Criteria(KeypointComparison, _agreement, most_disagreement=0.1)
