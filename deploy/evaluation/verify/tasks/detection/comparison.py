"""Our boxes, instance masks and keypoints, compared with the oracle's."""

from collections.abc import Callable, Iterator
from functools import cache

import numpy as np

from deploy.backend.stages.base import Tensors
from deploy.evaluation.verify.comparison import (
    AgreementStats,
    AnswerReader,
    Comparison,
    CountStatistic,
    SizeStatistic,
)
from deploy.evaluation.verify.tasks.detection.pairing import (
    CORNER_TOLERANCE,
    SCORE_TOLERANCE,
    NmsLimits,
    Pairing,
    pair,
)
from deploy.geometry.matching import best_likeness, partners
from deploy.geometry.overlap import iou
from deploy.tasks.detection.masks import Patch
from deploy.tasks.detection.result import Detections

_NEAR_IOU, _NEAR_SCORE = 0.5, 0.3
_NO_BOXES = "boxes were not compared (neither side has one)"
_BOXES = CountStatistic("boxes matched", if_none=_NO_BOXES, excuse="tied at a limit of NMS")
_NEAR_BOXES = CountStatistic(
    f"boxes matched (from a score of {_NEAR_SCORE}, at IoU {_NEAR_IOU})", if_none=_NO_BOXES
)
_LOST = CountStatistic("boxes lost", if_none="the source finds no box")
_ADDED = CountStatistic("boxes new", if_none="the file finds no box")
_CORNERS, _SCORES = SizeStatistic("corners moved", "{:.1f} px"), SizeStatistic("scores", "{:.3f}")

_PIXELS = CountStatistic("the masks' pixels agree", as_share=True, if_none="no mask was compared")
_JOINTS = CountStatistic("joints matched", if_none="no joint was compared")
_NEAR_PIXELS, _NEAR_SCORE_GAP = 8, 0.1


class BoxComparison(Comparison):
    """A distance here is two numbers: how many boxes are wrong, and by how much."""

    kind = Detections

    def __init__(
        self,
        ours: Detections,
        read: AnswerReader,
        run: Tensors,
        limits: NmsLimits,
        score_tolerance: float = SCORE_TOLERANCE,
    ) -> None:
        super().__init__(ours, read, run)
        self._runs: list[Detections] = [self.theirs]
        # Results hash by identity.
        self.pair: Callable[[Detections, Detections], Pairing] = cache(
            lambda a, b: pair(a, b, limits, score_tolerance)
        )
        self._gaps = cache(self._gaps_between)

    def count(self, answer: Detections, stats: AgreementStats) -> None:
        if not stats.is_approximate:
            pairing = self.pair(answer, self.theirs)
            return stats.add(_BOXES, pairing.paired, pairing.total, pairing.excused)
        overlaps = self._overlaps(answer, _NEAR_SCORE)
        missed, total = max(int((x < _NEAR_IOU).sum()) for x in overlaps), max(map(len, overlaps))
        self._count_moves(answer, _NEAR_SCORE, stats)
        return stats.add(_NEAR_BOXES, total - missed, total)

    def count_changes(self, stats: AgreementStats) -> None:
        """Of the confident boxes, or else of the best that there are."""
        least = min(_NEAR_SCORE, float(self.theirs.confidence.max(initial=0)) / 2) or _NEAR_SCORE
        ours, theirs = self._overlaps(self.ours, least)
        for statistic, overlaps in ((_LOST, theirs), (_ADDED, ours)):
            stats.add(statistic, int((overlaps < _NEAR_IOU).sum()), len(overlaps))
        self._count_moves(self.ours, least, stats)

    def _overlaps(self, answer: Detections, least_score: float) -> list[np.ndarray]:
        """Of its boxes with the oracle's, and of the oracle's with its."""
        return [
            best_likeness(a[a.confidence >= least_score], b, heeds_scores=False)
            for a, b in ((answer, self.theirs), (self.theirs, answer))
        ]

    def _count_moves(self, answer: Detections, least_score: float, stats: AgreementStats) -> None:
        theirs = self.theirs[self.theirs.confidence >= least_score]
        for box, score, class_id in zip(
            theirs.xyxy, theirs.confidence, theirs.class_id, strict=True
        ):
            rivals = answer[answer.class_id == class_id]
            overlap = iou(box, rivals.xyxy)
            if (overlap >= _NEAR_IOU).any():
                nearest = np.nanargmax(overlap)
                stats.add_sizes(_CORNERS, [float(np.abs(rivals.xyxy[nearest] - box).max())])
                stats.add_sizes(_SCORES, [float(abs(rivals.confidence[nearest] - score))])

    def add_run(self, run: Tensors) -> None:
        self._runs.append(self._read(run))
        self.furthest = max(self._runs, key=lambda run: self.pair(run, self.theirs).missed)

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
        """A box is wrong if no run of the oracle has it, or if it lacks one that all have."""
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


class InstanceMaskComparison(Comparison):
    """Of the objects that both found, by the pixels that either gives to them."""

    kind = Detections

    def error(self, answer: Detections) -> float:
        shared, either = self._areas(answer, is_approximate=False)
        return 1 - shared / either if either else 0.0

    def count(self, answer: Detections, stats: AgreementStats) -> None:
        stats.add(_PIXELS, *self._areas(answer, stats.is_approximate))

    def _areas(self, answer: Detections, is_approximate: bool) -> tuple[int, int]:
        shared = either = 0
        for ours, theirs in self._pairs(answer, is_approximate):
            both = ours.shared_area(theirs)
            shared, either = shared + both, either + ours.area + theirs.area - both
        return shared, either

    def _pairs(self, answer: Detections, is_approximate: bool) -> Iterator[tuple[Patch, Patch]]:
        tolerances = (_NEAR_PIXELS, _NEAR_SCORE_GAP) if is_approximate else (1, SCORE_TOLERANCE)
        theirs = self.theirs.patches or []
        partner = partners(answer, self.theirs, *tolerances)
        for ours, row in zip(answer.patches or [], partner, strict=False):
            if row >= 0:
                yield ours, theirs[row]


class JointComparison(Comparison):
    """Of the objects that both found."""

    kind = Detections

    def error(self, answer: Detections) -> float:
        matched, total = self._matched(answer, is_approximate=False)
        return float(matched < total)

    def count(self, answer: Detections, stats: AgreementStats) -> None:
        stats.add(_JOINTS, *self._matched(answer, stats.is_approximate))

    def _matched(self, answer: Detections, is_approximate: bool) -> tuple[int, int]:
        assert answer.keypoints is not None
        exact = CORNER_TOLERANCE, SCORE_TOLERANCE
        pixels, score = (_NEAR_PIXELS, _NEAR_SCORE_GAP) if is_approximate else exact
        partner = partners(answer, self.theirs, pixels, score)
        gaps = answer.keypoints[partner >= 0] - self.theirs.keypoints[partner[partner >= 0]]
        is_matched = (np.abs(gaps) <= (pixels, pixels, score)).all(-1)
        return int(is_matched.sum()), is_matched.size
