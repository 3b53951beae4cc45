"""A metric in a form that any weighting of the pictures can be scored by, as resampling needs."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

_RECALLS = np.linspace(0, 1, 101)  # at which COCO reads the precision


class Figures(NamedTuple):
    """With a row for each weighting. NaN where no label bears on one."""

    overall: np.ndarray
    by_class: np.ndarray


class ByPicture(Protocol):
    @property
    def classes(self) -> list[str]: ...

    def figures(self, weights: np.ndarray) -> Figures:
        """`weights` is [weightings, pictures]: how many times each picture counts."""

    def then(self, other: "ByPicture") -> "ByPicture":
        """With the other's pictures after its own."""


def _share(part: ArrayLike, whole: np.ndarray) -> np.ndarray:
    return np.where(whole > 0, part / np.maximum(whole, 1e-30), np.nan)


def _mean_of_classes(by_class: np.ndarray) -> Figures:
    return Figures(_share(np.nansum(by_class, 1), np.isfinite(by_class).sum(1)), by_class)


@dataclass
class Ratios:
    """Such as top-1 accuracy and IoU. Both arrays are [pictures, classes]."""

    classes: list[str]
    parts: np.ndarray
    wholes: np.ndarray
    is_pooled: bool  # or else each class counts alike

    def figures(self, weights: np.ndarray) -> Figures:
        parts, wholes = weights @ self.parts, weights @ self.wholes
        if self.is_pooled:
            return Figures(_share(parts.sum(1), wholes.sum(1)), _share(parts, wholes))
        return _mean_of_classes(_share(parts, wholes))

    def then(self, other: ByPicture) -> "Ratios":
        assert isinstance(other, Ratios)
        parts, wholes = np.vstack([self.parts, other.parts]), np.vstack([self.wholes, other.wholes])
        return Ratios(self.classes, parts, wholes, self.is_pooled)


class Matches(NamedTuple):
    """One class's predictions. The last two arrays have a column for each least overlap."""

    picture: np.ndarray
    score: np.ndarray
    is_right: np.ndarray
    is_ignored: np.ndarray

    def ranked(self) -> "Matches":
        order = np.argsort(-self.score, kind="stable")
        return Matches(*(column[order] for column in self))

    def average_precision(self, weights: np.ndarray, labelled: np.ndarray) -> np.ndarray:
        """They must be ranked. `labelled` has the weight of the labels in each weighting."""
        each = weights[:, self.picture]
        taken, total = each.cumsum(1), np.zeros(len(weights))
        for is_right, is_ignored in zip(self.is_right.T, self.is_ignored.T, strict=True):
            hits, ignored = np.flatnonzero(is_right), np.flatnonzero(is_ignored)
            right = each[:, hits].cumsum(1)
            passed_over = np.pad(each[:, ignored].cumsum(1), ((0, 0), (1, 0)))
            counted = taken[:, hits] - passed_over[:, ignored.searchsorted(hits)]
            best_from_here = np.maximum.accumulate((right / np.maximum(counted, 1))[:, ::-1], 1)
            reached = _RECALLS.searchsorted(right / np.maximum(labelled, 1)[:, None], "right")
            total += (best_from_here[:, ::-1] * np.diff(reached, prepend=0)).sum(1)
        return np.where(labelled > 0, total / (len(_RECALLS) * self.is_right.shape[1]), np.nan)


@dataclass
class AveragePrecision:
    """COCO's. Each picture's predictions are matched with its labels only once."""

    classes: list[str]
    labelled: np.ndarray  # [pictures, classes]
    matches: list[Matches]  # ranked

    def figures(self, weights: np.ndarray) -> Figures:
        pairs = zip(self.matches, (weights @ self.labelled).T, strict=True)
        by_class = [matches.average_precision(weights, labelled) for matches, labelled in pairs]
        return _mean_of_classes(np.column_stack(by_class))

    def then(self, other: ByPicture) -> "AveragePrecision":
        assert isinstance(other, AveragePrecision)
        later = (x._replace(picture=x.picture + len(self.labelled)) for x in other.matches)
        matches = [
            Matches(*map(np.concatenate, zip(*pair, strict=True))).ranked()
            for pair in zip(self.matches, later, strict=True)
        ]
        return AveragePrecision(self.classes, np.vstack([self.labelled, other.labelled]), matches)
