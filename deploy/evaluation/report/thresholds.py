"""Thresholds that should also suit other pictures than those that were labelled.

F1 rises by taking a group of predictions exactly if more than F1 / 2 of them are right. That share
is called `even` here, and the gain of a group is how far its right ones exceed it.
"""

import math

import numpy as np

from deploy.card.selection import Selection
from deploy.evaluation.report.error_analysis import ScoredPredictions

_STEPS = np.arange(1, 100) / 100
_CHANCE = 0.05  # that luck alone gives any class a threshold of its own
_RESAMPLES, _FEWEST_TO_RESAMPLE = 200, 10


def suggested(
    scored: ScoredPredictions, labelled: int, usual: float, classes: list[int]
) -> Selection:
    """One threshold for all, which starts at `usual`. Those of `classes` may get their own."""
    right, taken = _passing(scored, scored.is_right).sum(0), _passing(scored, 1).sum(0)
    even = float((right / np.maximum(taken + labelled, 1)).max())
    if not even:
        return Selection(usual)
    for_all = _for_all(scored, usual, even)
    chance = _CHANCE / max(len(classes), 1)
    each = {i: _moved(scored.pick(scored.class_id == i), for_all, even, chance) for i in classes}
    own = {i: least for i, least in each.items() if least != for_all}
    if own:  # they should not pull at the others' threshold
        for_all = _for_all(scored.pick(~np.isin(scored.class_id, list(own))), usual, even)
    return Selection(for_all, {i: least for i, least in own.items() if least != for_all})


def right_and_given(scored: ScoredPredictions, selection: Selection) -> tuple[int, int]:
    """How many predictions are right, and how many are given."""
    is_taken = selection.passes(scored.class_id, scored.confidence)
    return int(scored.is_right[is_taken].sum()), int(is_taken.sum())


def _passing(scored: ScoredPredictions, values: np.ndarray | int) -> np.ndarray:
    """For each picture and each step, the sum of the values of the predictions that reach it."""
    pictures, rows = np.unique(scored.picture, return_inverse=True)
    sums = np.zeros((len(pictures), len(_STEPS) + 1))
    np.add.at(sums, (rows, _STEPS.astype("f").searchsorted(scored.confidence, "right")), values)
    return sums[:, :0:-1].cumsum(1)[:, ::-1]


def _best(gains: np.ndarray) -> float:
    """Of steps that gain alike, the middle one is the furthest from any score."""
    ties = np.flatnonzero(np.isclose(gains, gains.max(), rtol=1e-9))
    return float(_STEPS[ties[len(ties) // 2]])


def _for_all(scored: ScoredPredictions, usual: float, even: float) -> float:
    """The best step jumps with every picture, so it is averaged over resamplings of them."""
    gains = _passing(scored, scored.is_right - even)
    if len(gains) < _FEWEST_TO_RESAMPLE:
        return _moved(scored, usual, even, _CHANCE)
    weights = np.random.default_rng(0).exponential(size=(_RESAMPLES, len(gains)))
    mean = round(float(np.mean([_best(each) for each in weights @ gains])), 2)
    there, before = ((scored.is_right - even) @ (scored.confidence >= x) for x in (mean, usual))
    return mean if there > before else usual


def _moved(scored: ScoredPredictions, start: float, even: float, chance: float) -> float:
    """The best step, unless chance explains what the predictions on the way to it gain."""
    best = _best(_passing(scored, scored.is_right - even).sum(0))
    low, high = np.sort(np.array([start, best], np.float32))
    between = scored.pick((scored.confidence >= low) & (scored.confidence < high))
    return best if _chance_of(between, even) < chance else start


def _chance_of(scored: ScoredPredictions, even: float) -> float:
    """Chernoff's bound on a share of right predictions so far from `even`."""
    if not len(scored.picture):
        return 1
    # One picture's predictions tend to be right or wrong together, so pictures are what is
    # counted: by Kish's formula, as fewer if some hold most of the predictions.
    sizes = np.bincount(scored.picture)
    pictures, share = sizes.sum() ** 2 / (sizes @ sizes), float(scored.is_right.mean())
    divergence = sum(p * math.log(p / q) for p, q in ((share, even), (1 - share, 1 - even)) if p)
    return math.exp(-pictures * divergence)
