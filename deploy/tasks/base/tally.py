"""Agreement with Paddle in a user's terms, added up over pictures."""

from collections import Counter
from collections.abc import Iterable
from statistics import median
from typing import NamedTuple


class Measure(NamedTuple):
    """Something that is counted, by the words that follow its figure."""

    words: str
    as_share: bool = False
    if_none: str = "nothing was compared"
    excuse: str = ""  # why some are neither agreed nor amiss


class Change(NamedTuple):
    """Something of which the median and the worst are given."""

    words: str
    form: str  # of one figure


class Tally:
    def __init__(self, is_rough: bool = False) -> None:
        self.is_rough = is_rough  # the answers are meant to be near Paddle's, and not the same
        self.largest_error: float | None = None
        self._agreed, self._total, self._excused = (Counter[Measure]() for _ in range(3))
        self._changes: dict[Change, list[float]] = {}

    def add_changes(self, change: Change, sizes: Iterable[float]) -> None:
        self._changes.setdefault(change, []).extend(sizes)

    def add(self, measure: Measure, agreed: int, total: int, excused: int = 0) -> None:
        self._agreed[measure] += agreed
        self._total[measure] += total
        self._excused[measure] += excused

    def add_error(self, error: float) -> None:
        self.largest_error = max(self.largest_error or 0.0, error)

    @property
    def least_share(self) -> float:
        return min(
            (self._agreed[x] / total for x, total in self._total.items() if total), default=1
        )

    def __str__(self) -> str:
        parts = []
        for measure, total in self._total.items():
            agreed = self._agreed[measure]
            figure = (
                f"{agreed / max(total, 1):.3%} of" if measure.as_share else f"{agreed} of {total}"
            )
            parts.append(f"{figure} {measure.words}" if total else measure.if_none)
            if self._excused[measure]:
                parts.append(f"{self._excused[measure]} excused as {measure.excuse}")
        for change, sizes in self._changes.items():
            if sizes:
                usual, worst = (change.form.format(pick(sizes)) for pick in (median, max))
                parts.append(f"{change.words} by {usual} (at most {worst})")
        if self.largest_error is not None:
            parts.append(f"largest error {self.largest_error:.1e} of the range")
        return ", ".join(parts)
