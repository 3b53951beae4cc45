"""How joints are judged."""

import numpy as np

from deploy.backend.probe import tensor_error
from deploy.evaluation.metrics.pose import KeypointMetric
from deploy.evaluation.quality import Quality
from deploy.evaluation.report.pose import KeypointReview
from deploy.evaluation.verify.comparison import Change, Comparison, Measure, Tally
from deploy.evaluation.verify.trial import Trial
from deploy.tasks.pose.result import Keypoints

_NEAR = 0.02  # of the skeleton's extent
_JOINTS, _MOVES = Measure("joints matched"), Change("joints moved", "{:.2f} px")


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

    def count(self, answer: Keypoints, tally: Tally) -> None:
        super().count(answer, tally)
        moves, extent = _moves(answer, self.theirs)
        tally.add(_JOINTS, int((moves <= _NEAR * extent).sum()), len(moves))
        tally.add_changes(_MOVES, moves.tolist())


class KeypointTrial(Trial):
    comparison = KeypointComparison


def _agreement(ours: Keypoints, theirs: Keypoints) -> tuple[float, float]:
    """A joint counts by its squared confidence, since a hidden one may be anywhere."""
    (moves, extent), weights = _moves(ours, theirs), theirs.confidence.ravel().clip(0) ** 2
    return float(weights @ (moves <= _NEAR * extent)), float(weights.sum())


QUALITY = Quality(
    KeypointTrial, _agreement, most_disagreement=0.1, metric=KeypointMetric, review=KeypointReview
)
