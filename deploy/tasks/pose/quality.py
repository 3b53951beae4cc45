"""How joints are judged."""

import numpy as np

from deploy.tasks.base.comparison import Comparison
from deploy.tasks.base.quality import Quality
from deploy.tasks.base.tally import Change, Measure, Tally
from deploy.tasks.base.trial import Trial
from deploy.tasks.pose.metric import KeypointMetric
from deploy.tasks.pose.result import Keypoints
from deploy.tasks.pose.review import KeypointReview
from deploy.tolerance import tensor_error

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
