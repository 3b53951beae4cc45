"""An answer passes within tolerance of the oracle's, or at most twice as far as that strays itself.

Rounding to INT8 and choosing among equal scores are chaotic, so the oracle's own answer can change
with the last bits of its input. How far it changes is measured, by running it on input with noise.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from statistics import median
from typing import Any, ClassVar, NamedTuple

import numpy as np

from deploy.backend.probe import tensor_error
from deploy.backend.stages.base import Tensors


class CountStatistic(NamedTuple):
    """Something that is counted, as in "9 of 10 boxes matched"."""

    words: str
    as_share: bool = False
    if_none: str = "nothing was compared"
    excuse: str = ""  # why some count as neither right nor wrong


class SizeStatistic(NamedTuple):
    """Something whose median and maximum are given, as in "corners moved by 0.2 px"."""

    words: str
    form: str  # of one figure


class AgreementStats:
    """How well one way of running a model agrees with the oracle, over all pictures so far."""

    def __init__(self, is_approximate: bool = False) -> None:
        self.is_approximate = is_approximate  # the answers need only be near the oracle's
        self.largest_error: float | None = None
        self._agreed, self._total, self._excused = (Counter[CountStatistic]() for _ in range(3))
        self._sizes: dict[SizeStatistic, list[float]] = {}

    def add_sizes(self, statistic: SizeStatistic, sizes: Iterable[float]) -> None:
        self._sizes.setdefault(statistic, []).extend(sizes)

    def add(self, statistic: CountStatistic, agreed: int, total: int, excused: int = 0) -> None:
        self._agreed[statistic] += agreed
        self._total[statistic] += total
        self._excused[statistic] += excused

    def add_error(self, error: float) -> None:
        self.largest_error = max(self.largest_error or 0.0, error)

    @property
    def least_share(self) -> float:
        return min(
            (self._agreed[x] / total for x, total in self._total.items() if total), default=1
        )

    def __str__(self) -> str:
        parts = []
        for statistic, total in self._total.items():
            agreed = self._agreed[statistic]
            figure = (
                f"{agreed / max(total, 1):.3%} of" if statistic.as_share else f"{agreed} of {total}"
            )
            parts.append(f"{figure} {statistic.words}" if total else statistic.if_none)
            if self._excused[statistic]:
                parts.append(f"{self._excused[statistic]} excused as {statistic.excuse}")
        for kind, sizes in self._sizes.items():
            if sizes:
                usual, worst = (kind.form.format(pick(sizes)) for pick in (median, max))
                parts.append(f"{kind.words} by {usual} (at most {worst})")
        if self.largest_error is not None:
            parts.append(f"largest error {self.largest_error:.1e} of the range")
        return ", ".join(parts)


TENSOR_TOLERANCE = 0.001  # of a tensor's largest value, or of a mask's pixels
MARGIN, _REACH = 2, 10
# Runs with noise: always, for an answer outside the tolerance, and where the oracle is unsteady.
_FIRST_RUNS, _MORE_RUNS, _MOST_RUNS = 1, 8, 24
_PIXELS = CountStatistic("pixels agree", as_share=True)

Distance = float | np.ndarray  # several numbers must each be small enough
AnswerReader = Callable[[Tensors], Any]  # finds one answer in a run of the oracle


class Comparison:
    """Compares one of our answers with the same answer from each of the oracle's runs.

    This one compares tensors. A task's subclass says what of its result is compared.
    """

    kind: ClassVar[type] = np.ndarray

    def __init__(self, ours: Any, read: AnswerReader, run: Tensors) -> None:
        self.ours, self.theirs, self._read = ours, read(run), read
        if not all(isinstance(answer, self.kind) for answer in (ours, self.theirs)):
            kinds = " with a ".join(type(answer).__name__ for answer in (ours, self.theirs))
            raise TypeError(f"{type(self).__name__} cannot compare a {kinds}")
        # The oracle's answer in the run with noise that strayed the most.
        self.furthest, self._spread = self.theirs, 0.0

    def values(self, answer: Any) -> np.ndarray:
        return answer

    def error(self, answer: Any) -> float:
        return tensor_error(self.values(answer), self.values(self.theirs))

    def count(self, answer: Any, stats: AgreementStats) -> None:
        """Add how far an answer agrees with the oracle's, in a user's terms."""
        ours, theirs = self.values(answer), self.values(self.theirs)
        if theirs.dtype.kind == "f" or ours.size != theirs.size:
            stats.add_error(tensor_error(ours, theirs))
        else:
            stats.add(_PIXELS, int((ours.ravel() == theirs.ravel()).sum()), theirs.size)

    def count_changes(self, stats: AgreementStats) -> None:
        """Add how far our answer is from one that the oracle gave for another input."""
        self.count(self.ours, stats)

    def add_run(self, run: Tensors) -> None:
        noisy = self._read(run)
        if (error := self.error(noisy)) > self._spread:
            self.furthest, self._spread = noisy, error

    def distance(self) -> Distance:
        return self.error(self.ours)

    def spread(self) -> Distance:
        """How far the oracle is from itself."""
        return self._spread

    @property
    def is_within_tolerance(self) -> bool:
        return bool(self.distance() <= TENSOR_TOLERANCE)

    @property
    def is_within_reach(self) -> bool:
        """Whether the oracle is so unsteady that more runs could excuse this answer."""
        return bool(np.all(self.distance() <= _REACH * self.spread()))

    @property
    def passed(self) -> bool:
        return self.is_within_tolerance or bool(np.all(self.distance() <= MARGIN * self.spread()))


def add_noisy_runs(
    comparisons: Sequence[Comparison], runs: Iterator[Tensors], is_thorough: bool
) -> None:
    """Give the comparisons as many of the oracle's runs with noise as it takes to decide them."""
    done = 0
    for count in (_FIRST_RUNS, _MORE_RUNS, _MOST_RUNS):
        for run in islice(runs, count - done):
            for comparison in comparisons:
                comparison.add_run(run)
        done, failing = count, [each for each in comparisons if not each.passed]
        is_settled = count >= _MORE_RUNS and not all(each.is_within_reach for each in failing)
        if not failing or is_settled or not is_thorough:
            return
