"""Pair two lists of boxes, one to one."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from deploy.results import Detections

SCORE_TOLERANCE = 0.002
CORNER_TOLERANCE = 0.5  # pixels
SAME_SCORE = 1e-6


@dataclass(frozen=True)
class Limits:
    """What may have cut a list of boxes short."""

    lengths: frozenset[int] = frozenset()
    scores: frozenset[float] = frozenset()
    candidates: Detections | None = None  # Paddle's, down to the last score of a full list

    @classmethod
    def of(cls, suppressions: Iterable[Mapping[str, Any]]) -> "Limits":
        """From the attributes of NMS operators."""
        rules, floors = list(suppressions), ("score_threshold", "post_threshold")
        return cls(
            frozenset(rule["keep_top_k"] for rule in rules),
            frozenset(rule[name] for rule in rules for name in floors if name in rule),
        )


class Side(NamedTuple):
    """What became of each box of one list."""

    is_paired: NDArray[np.bool_]
    is_excused: NDArray[np.bool_]

    @property
    def is_missed(self) -> NDArray[np.bool_]:
        return ~(self.is_paired | self.is_excused)


class Pairing(NamedTuple):
    ours: Side
    theirs: Side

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
    ours: Detections, theirs: Detections, limits: Limits, tolerance: float = SCORE_TOLERANCE
) -> Pairing:
    """A box without a partner is excused only if rounding could have put it past a limit."""
    partner = _partners(ours, theirs, tolerance)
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
            are_sound = (_partners(ours[~is_paired], limits.candidates, tolerance) >= 0).all()
        cuts += [float(theirs.confidence.min())] if are_sound else []

    def side(found: Detections, has_partner: NDArray[np.bool_]) -> Side:
        is_at_cut = (np.abs(found.confidence[:, None] - np.array(cuts)) <= width).any(1)
        return Side(has_partner, is_at_cut & ~has_partner)

    return Pairing(side(ours, is_paired), side(theirs, is_taken))


def _partners(ours: Detections, theirs: Detections, tolerance: float) -> NDArray[np.intp]:
    """For each of ours, the nearest of theirs that is still free, or −1."""
    partner, is_free = np.full(len(ours), -1), np.ones(len(theirs), bool)
    for row, (box, score) in enumerate(zip(ours.xyxy, ours.confidence, strict=True)):
        # Far outside the picture, float32 itself is coarser than the tolerance.
        reach = max(CORNER_TOLERANCE, 1e-4 * np.abs(box).max())
        is_close = np.abs(theirs.xyxy[:, 0] - box[0]) <= reach
        near = np.flatnonzero(is_free & is_close & (theirs.class_id == ours.class_id[row]))
        gaps = np.maximum(
            np.abs(theirs.xyxy[near] - box).max(-1, initial=0) / reach,
            np.abs(theirs.confidence[near] - score) / tolerance,
        )
        if gaps.min(initial=np.inf) <= 1:
            partner[row] = near[gaps.argmin()]
            is_free[partner[row]] = False
    return partner
