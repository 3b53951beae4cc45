"""Comparing two segmentation masks, pixel by pixel."""

import numpy as np

from deploy.card.readouts import SegmentationReadout
from deploy.evaluation.verify.comparison import AgreementStats, Comparison, CountStatistic
from deploy.evaluation.verify.reference import Reference
from deploy.evaluation.verify.tasks import Criteria
from deploy.tasks.segmentation import Mask

_CHANGED = CountStatistic("pixels differ", as_share=True)


class MaskComparison(Comparison):
    kind = Mask

    def values(self, answer: Mask) -> np.ndarray:
        return answer.mask

    def count_changes(self, stats: AgreementStats) -> None:
        stats.add(_CHANGED, int((self.ours.mask != self.theirs.mask).sum()), self.theirs.mask.size)


class MaskReference(Reference):
    def postprocessed(self, theirs: np.ndarray, ours: np.ndarray) -> np.ndarray:
        """Our graph gives the winning class in place of the scores."""
        assert isinstance(self.card.readout, SegmentationReadout)
        is_decided = ours.dtype.kind != "f" and theirs.dtype.kind == "f"
        return np.asarray(theirs.argmax(self.card.readout.class_axis)) if is_decided else theirs


def _agreement(ours: Mask, theirs: Mask) -> tuple[float, float]:
    return float(np.mean(ours.mask == theirs.mask)), 1.0


CRITERIA = Criteria(MaskComparison, _agreement, most_disagreement=0.02, reference=MaskReference)
