"""How a mask is judged."""

import numpy as np

from deploy.card.readouts import SegmentationReadout
from deploy.evaluation.metrics.segmentation import MaskMetric
from deploy.evaluation.quality import Quality
from deploy.evaluation.report.segmentation import MaskReview
from deploy.evaluation.verify.comparison import Comparison
from deploy.evaluation.verify.trial import Trial
from deploy.tasks.segmentation import Mask


class MaskComparison(Comparison):
    kind = Mask

    def values(self, answer: Mask) -> np.ndarray:
        return answer.mask


class MaskTrial(Trial):
    comparison = MaskComparison

    def as_passed(self, theirs: np.ndarray, ours: np.ndarray) -> np.ndarray:
        """Our graph gives the winning class in place of the scores."""
        assert isinstance(self.card.readout, SegmentationReadout)
        is_decided = ours.dtype.kind != "f" and theirs.dtype.kind == "f"
        return np.asarray(theirs.argmax(self.card.readout.class_axis)) if is_decided else theirs


def _agreement(ours: Mask, theirs: Mask) -> tuple[float, float]:
    return float(np.mean(ours.mask == theirs.mask)), 1.0


QUALITY = Quality(
    MaskTrial, _agreement, most_disagreement=0.02, metric=MaskMetric, review=MaskReview
)
