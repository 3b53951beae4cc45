"""The one rule: be within tolerance of Paddle, or at most twice as far as it is from itself.

Rounding to INT8 and choosing among equal scores are chaotic, so that Paddle's own answer can change
with the last bits of its input. How far it changes is measured, by running it on input with noise.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deploy.results import Classes, Detections, Embedding, Mask, Result
from deploy.runtime.engine import Tensors
from deploy.runtime.probe import tensor_error
from deploy.tools.agreement import overlaps
from deploy.tools.verify.pairing import SCORE_TOLERANCE, Limits, Pairing, pair

TENSOR_TOLERANCE = 0.001  # of a tensor's largest value, or of a mask's pixels
MARGIN, _REACH = 2, 10
# Runs with noise: always, for an answer outside the tolerance, and where Paddle proves unsteady.
_FIRST_RUNS, _MORE_RUNS, _MOST_RUNS = 1, 8, 24

Answer = Result | NDArray[Any]
Reader = Callable[[Tensors], Any]  # finds one answer in a run of Paddle


class Comparison:
    """One of our answers, beside the same answer from each of Paddle's runs."""

    def __init__(self, ours: Any, read: Reader, run: Tensors) -> None:
        self.ours, self.theirs, self._read = ours, read(run), read
        # Paddle's answer in the run with noise that strayed the most.
        self.furthest, self._spread = self.theirs, 0.0

    def add_run(self, run: Tensors) -> None:
        again = self._read(run)
        if (error := error_of(again, self.theirs)) > self._spread:
            self.furthest, self._spread = again, error

    def distance(self) -> Any:
        return error_of(self.ours, self.theirs)

    def spread(self) -> Any:
        """How far Paddle is from itself."""
        return self._spread

    @property
    def is_within_tolerance(self) -> bool:
        return bool(self.distance() <= TENSOR_TOLERANCE)

    @property
    def is_within_reach(self) -> bool:
        """Whether Paddle is so unsteady that more runs could excuse this answer."""
        return bool(np.all(self.distance() <= _REACH * self.spread()))

    @property
    def passed(self) -> bool:
        return self.is_within_tolerance or bool(np.all(self.distance() <= MARGIN * self.spread()))


class BoxComparison(Comparison):
    """A distance here is two numbers: how many boxes are amiss, and by how much."""

    def __init__(
        self,
        ours: Detections,
        read: Reader,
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

    def add_run(self, run: Tensors) -> None:
        self._runs.append(self._read(run))
        self.furthest = max(self._runs, key=lambda again: self.pair(again, self.theirs).missed)

    def distance(self) -> NDArray[Any]:
        return self._distance(self.ours, self._runs)

    def spread(self) -> NDArray[Any]:
        runs = self._runs
        each = [self._distance(runs[i], runs[:i] + runs[i + 1 :]) for i in range(1, len(runs))]
        return np.max([np.zeros(2), *each], axis=0)

    @property
    def is_within_tolerance(self) -> bool:
        return not self.pair(self.ours, self.theirs).missed

    def _distance(self, found: Detections, runs: list[Detections]) -> NDArray[Any]:
        """A box is amiss if no run of Paddle has it, or if it lacks one that all of them have."""
        extra = np.min([self._gaps(found, run)[0] for run in runs], axis=0)
        wander = np.max([self._gaps(run, self.theirs)[1] for run in runs], axis=0)
        lacking = (self._gaps(found, self.theirs)[1] - wander).clip(0)
        gaps = np.concatenate([extra, lacking])
        return np.array([np.count_nonzero(gaps), np.linalg.norm(gaps)])

    def _gaps_between(self, ours: Detections, theirs: Detections) -> list[NDArray[Any]]:
        """For each box of each list: 0 with a partner, up to its score with nothing like it."""
        sides = self.pair(ours, theirs)
        a, b = ours[sides.ours.is_missed], theirs[sides.theirs.is_missed]
        gaps = [np.zeros(len(ours)), np.zeros(len(theirs))]
        for gap, side, missed, others in zip(gaps, sides, (a, b), (b, a), strict=True):
            unlikeness = 1 - _best_likeness(missed, others)
            gap[side.is_missed] = np.maximum(missed.confidence * unlikeness, 1e-9)
        return gaps


def _best_likeness(found: Detections, others: Detections) -> NDArray[Any]:
    best = np.zeros(len(found))
    for class_id in np.unique(found.class_id):  # all classes at once could take gigabytes
        is_own = found.class_id == class_id
        a, b = found[is_own], others[others.class_id == class_id]
        likeness = overlaps(a, b) * (1 - np.abs(a.confidence[:, None] - b.confidence))
        best[is_own] = likeness.max(1, initial=0)
    return best


def values_of(answer: Answer) -> NDArray[Any]:
    match answer:
        case np.ndarray():
            return answer
        case Classes():
            return answer.confidence[np.argsort(answer.class_id)]
        case Mask():
            return answer.mask
        case Embedding():
            return answer.vector
    raise TypeError(f"verify cannot compare a {type(answer).__name__}")


def error_of(ours: Answer, theirs: Answer) -> float:
    if type(ours) is not type(theirs):
        raise TypeError(
            f"verify cannot compare a {type(ours).__name__} with a {type(theirs).__name__}"
        )
    error = tensor_error(values_of(ours), values_of(theirs))
    if isinstance(ours, Classes) and isinstance(theirs, Classes):
        return max(error, top_shortfall(ours, theirs))
    return error


def top_shortfall(ours: Classes, theirs: Classes) -> float:
    """How far below its own best Paddle puts our best class."""
    score = theirs.confidence[np.isin(theirs.class_id, ours.class_id[:1])].max(initial=0)
    best = theirs.confidence.max(initial=1e-12)
    return float(1 - score / best) if len(theirs) else float(len(ours) > 0)


def weigh(comparisons: Sequence[Comparison], runs: Iterator[Tensors], is_thorough: bool) -> None:
    """Give the comparisons as many of Paddle's runs with noise as it takes to decide them."""
    done = 0
    for count in (_FIRST_RUNS, _MORE_RUNS, _MOST_RUNS):
        for run in islice(runs, count - done):
            for comparison in comparisons:
                comparison.add_run(run)
        done, failing = count, [each for each in comparisons if not each.passed]
        is_settled = count >= _MORE_RUNS and not all(each.is_within_reach for each in failing)
        if not failing or is_settled or not is_thorough:
            return
