"""Our boxes beside Paddle's."""

from collections.abc import Callable
from functools import cache

import numpy as np

from deploy.backend.stages.base import Tensors
from deploy.evaluation.verify.comparison import AnswerReader, Change, Comparison, Measure, Tally
from deploy.evaluation.verify.detection.pairing import SCORE_TOLERANCE, Limits, Pairing, pair
from deploy.geometry.matching import best_likeness
from deploy.geometry.overlap import iou
from deploy.tasks.detection.result import Detections

_ROUGH_IOU, _ROUGH_SCORE = 0.5, 0.3
_NO_BOXES = "boxes were not compared (neither side has one)"
_BOXES = Measure("boxes matched", if_none=_NO_BOXES, excuse="tied at a limit of NMS")
_ROUGH_BOXES = Measure(
    f"boxes matched (from a score of {_ROUGH_SCORE}, at IoU {_ROUGH_IOU})", if_none=_NO_BOXES
)
_CORNERS, _SCORES = Change("corners moved", "{:.1f} px"), Change("scores", "{:.3f}")


class BoxComparison(Comparison):
    """A distance here is two numbers: how many boxes are amiss, and by how much."""

    kind = Detections

    def __init__(
        self,
        ours: Detections,
        read: AnswerReader,
        run: Tensors,
        limits: Limits,
        score_tolerance: float = SCORE_TOLERANCE,
    ) -> None:
        super().__init__(ours, read, run)
        self._runs: list[Detections] = [self.theirs]
        # Results hash by identity.
        self.pair: Callable[[Detections, Detections], Pairing] = cache(
            lambda a, b: pair(a, b, limits, score_tolerance)
        )
        self._gaps = cache(self._gaps_between)

    def count(self, answer: Detections, tally: Tally) -> None:
        if not tally.is_rough:
            pairing = self.pair(answer, self.theirs)
            return tally.add(_BOXES, pairing.paired, pairing.total, pairing.excused)
        overlaps = [
            best_likeness(a[a.confidence >= _ROUGH_SCORE], b, heeds_scores=False)
            for a, b in ((answer, self.theirs), (self.theirs, answer))
        ]
        missed, total = max(int((x < _ROUGH_IOU).sum()) for x in overlaps), max(map(len, overlaps))
        theirs = self.theirs[self.theirs.confidence >= _ROUGH_SCORE]
        for box, score, class_id in zip(
            theirs.xyxy, theirs.confidence, theirs.class_id, strict=True
        ):
            rivals = answer[answer.class_id == class_id]
            overlap = iou(box, rivals.xyxy)
            if (overlap >= _ROUGH_IOU).any():
                nearest = np.nanargmax(overlap)
                tally.add_changes(_CORNERS, [float(np.abs(rivals.xyxy[nearest] - box).max())])
                tally.add_changes(_SCORES, [float(abs(rivals.confidence[nearest] - score))])
        return tally.add(_ROUGH_BOXES, total - missed, total)

    def add_run(self, run: Tensors) -> None:
        self._runs.append(self._read(run))
        self.furthest = max(self._runs, key=lambda again: self.pair(again, self.theirs).missed)

    def distance(self) -> np.ndarray:
        return self._distance(self.ours, self._runs)

    def spread(self) -> np.ndarray:
        runs = self._runs
        each = [self._distance(runs[i], runs[:i] + runs[i + 1 :]) for i in range(1, len(runs))]
        return np.max([np.zeros(2), *each], axis=0)

    @property
    def is_within_tolerance(self) -> bool:
        return not self.pair(self.ours, self.theirs).missed

    def _distance(self, found: Detections, runs: list[Detections]) -> np.ndarray:
        """A box is amiss if no run of Paddle has it, or if it lacks one that all of them have."""
        extra = np.min([self._gaps(found, run)[0] for run in runs], axis=0)
        wander = np.max([self._gaps(run, self.theirs)[1] for run in runs], axis=0)
        lacking = (self._gaps(found, self.theirs)[1] - wander).clip(0)
        gaps = np.concatenate([extra, lacking])
        return np.array([np.count_nonzero(gaps), np.linalg.norm(gaps)])

    def _gaps_between(self, ours: Detections, theirs: Detections) -> list[np.ndarray]:
        """For each box of each list: 0 with a partner, up to its score with nothing like it."""
        sides = self.pair(ours, theirs)
        a, b = ours[sides.ours.is_missed], theirs[sides.theirs.is_missed]
        gaps = [np.zeros(len(ours)), np.zeros(len(theirs))]
        for gap, side, missed, others in zip(gaps, sides, (a, b), (b, a), strict=True):
            unlikeness = 1 - best_likeness(missed, others)
            gap[side.is_missed] = np.maximum(missed.confidence * unlikeness, 1e-9)
        return gaps
