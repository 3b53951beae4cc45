"""Our objects' masks beside Paddle's."""

from collections.abc import Iterator

from deploy.evaluation.verify.comparison import Comparison, Measure, Tally
from deploy.evaluation.verify.detection.pairing import SCORE_TOLERANCE
from deploy.geometry.matching import partners
from deploy.tasks.detection.masks import Patch
from deploy.tasks.detection.result import Detections

_PIXELS = Measure("the masks' pixels agree", as_share=True, if_none="no mask was compared")
_ROUGH_PIXELS, _ROUGH_SCORE = 8, 0.1


class InstanceMaskComparison(Comparison):
    """Of the objects that both found, by the pixels that either gives to them."""

    kind = Detections

    def error(self, answer: Detections) -> float:
        shared, either = self._areas(answer, is_rough=False)
        return 1 - shared / either if either else 0.0

    def count(self, answer: Detections, tally: Tally) -> None:
        tally.add(_PIXELS, *self._areas(answer, tally.is_rough))

    def _areas(self, answer: Detections, is_rough: bool) -> tuple[int, int]:
        shared = either = 0
        for ours, theirs in self._pairs(answer, is_rough):
            both = ours.shared_area(theirs)
            shared, either = shared + both, either + ours.area + theirs.area - both
        return shared, either

    def _pairs(self, answer: Detections, is_rough: bool) -> Iterator[tuple[Patch, Patch]]:
        tolerances = (_ROUGH_PIXELS, _ROUGH_SCORE) if is_rough else (1, SCORE_TOLERANCE)
        theirs = self.theirs.patches or []
        partner = partners(answer, self.theirs, *tolerances)
        for ours, row in zip(answer.patches or [], partner, strict=False):
            if row >= 0:
                yield ours, theirs[row]
