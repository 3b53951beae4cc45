"""Pair our boxes with Paddle's, and excuse those that a limit of NMS explains."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from deploy.geometry.matching import partners
from deploy.tasks.detection.result import Detections

SCORE_TOLERANCE = 0.002
CORNER_TOLERANCE = 0.5  # pixels
SAME_SCORE = 1e-6


@dataclass(frozen=True)
class NmsLimits:
    """What may have cut a list of boxes short."""

    lengths: frozenset[int] = frozenset()
    scores: frozenset[float] = frozenset()
    candidates: Detections | None = None  # Paddle's, down to the last score of a full list

    @classmethod
    def of(cls, suppressions: Iterable[Mapping[str, Any]]) -> "NmsLimits":
        """From the attributes of NMS operators."""
        rules, floors = list(suppressions), ("score_threshold", "post_threshold")
        return cls(
            frozenset(rule["keep_top_k"] for rule in rules),
            frozenset(rule[name] for rule in rules for name in floors if name in rule),
        )


class PairingSide(NamedTuple):
    """What became of each box of one list."""

    is_paired: NDArray[np.bool_]
    is_excused: NDArray[np.bool_]

    @property
    def is_missed(self) -> NDArray[np.bool_]:
        return ~(self.is_paired | self.is_excused)


class Pairing(NamedTuple):
    ours: PairingSide
    theirs: PairingSide

    @property
    def total(self) -> int:
        return max(len(side.is_paired) for side in self)

    @property
    def paired(self) -> int:
        return int(self.ours.is_paired.sum())

    @property
    def missed(self) -> int:
        return max(int(side.is_missed.sum()) for side in self)

    @property
    def excused(self) -> int:
        return self.total - self.paired - self.missed


def pair(
    ours: Detections, theirs: Detections, limits: NmsLimits, tolerance: float = SCORE_TOLERANCE
) -> Pairing:
    """A box without a partner is excused only if rounding could have put it past a limit."""
    partner = partners(ours, theirs, CORNER_TOLERANCE, tolerance)
    is_paired, is_taken = partner >= 0, np.isin(np.arange(len(theirs)), partner)
    # How far rounding moves a score, the pairs show.
    gaps = np.abs(ours.confidence[is_paired] - theirs.confidence[partner[is_paired]])
    width = max(2 * float(gaps.max(initial=0)), SAME_SCORE)

    cuts = list(limits.scores)
    if 0 < len(ours) == len(theirs) in limits.lengths:
        # Where scores saturate, any box would pass for a tie, so there must be more to go by.
        if limits.candidates is None:
            are_sound = 2 * is_paired.sum() >= len(ours)
        else:
            are_sound = (
                partners(ours[~is_paired], limits.candidates, CORNER_TOLERANCE, tolerance) >= 0
            ).all()
        cuts += [float(theirs.confidence.min())] if are_sound else []

    def side(found: Detections, has_partner: NDArray[np.bool_]) -> PairingSide:
        is_at_cut = (np.abs(found.confidence[:, None] - np.array(cuts)) <= width).any(1)
        return PairingSide(has_partner, is_at_cut & ~has_partner)

    return Pairing(side(ours, is_paired), side(theirs, is_taken))
