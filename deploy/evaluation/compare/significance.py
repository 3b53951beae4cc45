"""How a metric changes from one model to another on the same pictures, and what chance explains."""

import warnings
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from deploy.evaluation.metrics.resampling import ByPicture

FALSE_ALARMS = 0.05  # the most share of equally good models that are called worse
_RESAMPLES, _AT_ONCE = 1000, 50
_INTERVAL = 2.5, 97.5
_ROUNDING = 1e-12


class Difference(NamedTuple):
    """None where no label bears on it."""

    old: float | None
    new: float | None
    change: float | None
    interval: tuple[float, float] | None  # of the change, at 95%


class MetricChange(NamedTuple):
    overall: Difference
    by_class: dict[str, Difference]
    p_worse: float  # how often an equally good model would lose as much


def change_of(old: ByPicture, new: ByPicture, pictures: int) -> MetricChange:
    """It is seeded, so the same answers give the same verdict."""
    rng, once = np.random.default_rng(0), np.ones((1, pictures))
    before, after = (np.column_stack(each.figures(once))[0] for each in (old, new))
    # Both models get the same pictures in each resample, so that hard ones cancel out.
    draws = (rng.multinomial(pictures, once[0] / pictures, n).astype(float) for n in _batches())
    changes = np.vstack([_side_by_side(new, x) - _side_by_side(old, x) for x in draws])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # of a class that has no label
        intervals = np.nanpercentile(changes, _INTERVAL, 0).T
    overall, *by_class = map(_difference, before, after, intervals)
    return MetricChange(
        overall,
        {name: x for name, x in zip(old.classes, by_class, strict=True) if x != _difference()},
        _p_worse(old.then(new), pictures, after[0] - before[0], rng),
    )


def _p_worse(both: ByPicture, pictures: int, change: float, rng: np.random.Generator) -> float:
    """By swapping the models' answers on random pictures.

    A bootstrap is too sure where few answers differ. This holds its rate for any number of them.
    """
    as_bad = 0
    for count in _batches():
        is_swapped = rng.integers(0, 2, (count, pictures))
        as_old = np.hstack([1 - is_swapped, is_swapped]).astype(float)
        changes = both.figures(1 - as_old).overall - both.figures(as_old).overall
        as_bad += int(np.count_nonzero(~(changes > change + _ROUNDING)))
    return (1 + as_bad) / (1 + _RESAMPLES)


def _batches() -> Iterator[int]:
    return (min(_AT_ONCE, _RESAMPLES - done) for done in range(0, _RESAMPLES, _AT_ONCE))


def _side_by_side(scores: ByPicture, weights: np.ndarray) -> np.ndarray:
    return np.column_stack(scores.figures(weights))


def _difference(
    old: float = np.nan, new: float = np.nan, interval: np.ndarray | None = None
) -> Difference:
    known = [None if np.isnan(x) else float(x) for x in (old, new, new - old)]
    if interval is None or np.isnan([*interval, new - old]).any():
        return Difference(known[0], known[1], known[2], None)
    return Difference(known[0], known[1], known[2], (float(interval[0]), float(interval[1])))
