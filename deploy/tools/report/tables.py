"""A review's figures, class by class."""

import shlex
from collections import Counter
from dataclasses import dataclass

import numpy as np

from deploy.tasks.base.metric import Accuracy
from deploy.tasks.base.review import NOTHING, Curve, Review

Rows = list[list[object]]
_MOST_POINTS = 200
_HEADING = ["class", "labelled", "predicted", "right", "false", "missed", "precision", "recall"]
_OF_BEST = ["best_threshold", "precision_there", "recall_there", "f1_there"]


@dataclass
class ClassFigures:
    class_id: int
    name: str
    labelled: int
    predicted: int
    right: int
    curve: Curve | None

    @property
    def wrong(self) -> int:
        return self.labelled + self.predicted - 2 * self.right

    @property
    def best(self) -> list[float] | None:
        """The threshold with the highest F1, and the precision, recall and F1 there."""
        if not (self.curve and self.curve.recall.any()):
            return None
        at = self.curve.f1.argmax()
        return [round(float(column[at]), 4) for column in (*self.curve, self.curve.f1)]

    @property
    def points(self) -> np.ndarray:
        """Enough of the curve to draw it: rows of threshold, precision and recall."""
        whole = np.column_stack(self.curve) if self.curve else np.empty((0, 3))
        return whole[np.linspace(0, len(whole) - 1, min(len(whole), _MOST_POINTS), dtype=int)]


class Tables:
    def __init__(self, review: Review) -> None:
        self._review = review
        labelled, predicted = Counter[int](), Counter[int]()
        for (label, prediction), count in review.confusion.items():
            labelled[label] += count
            predicted[prediction] += count
        self.has_nothing = NOTHING in labelled or NOTHING in predicted
        self.classes = [
            ClassFigures(
                i,
                review.name(i),
                labelled[i],
                predicted[i],
                review.confusion[i, i],
                review.curve(i, labelled[i]),
            )
            for i in sorted({*labelled, *predicted} - {NOTHING})
        ]
        self.mistakes = sorted(review.mistakes, key=lambda mistake: -mistake.weight)

    def by_class(self) -> Rows:
        has_curves = any(x.curve for x in self.classes)
        rows: Rows = [[*_HEADING, *_OF_BEST * has_curves]]
        for x in self.classes:
            counts = x.labelled, x.predicted, x.right, x.predicted - x.right, x.labelled - x.right
            shares = (round(x.right / n, 4) if n else None for n in (x.predicted, x.labelled))
            rows.append(
                [x.name, *counts, *shares, *(x.best or [None] * len(_OF_BEST) * has_curves)]
            )
        return rows

    def confusion(self, classes: list[ClassFigures]) -> Rows:
        """A row for each label, and a column for each prediction."""
        names = {x.class_id: x.name for x in classes} | (
            {NOTHING: "(nothing)"} if self.has_nothing else {}
        )
        counts = self._review.confusion
        rows: Rows = [[name, *(counts[i, j] for j in names)] for i, name in names.items()]
        return [["label \\ prediction", *names.values()], *rows]

    def flags(self) -> str:
        """Only for a predictor that takes thresholds by class."""
        best = [(x.name, x.best[0]) for x in self.classes if x.best]
        words = (f"--threshold {shlex.quote(f'{name}={least:g}')}" for name, least in best)
        return " ".join(words) if self._review.predictor.has_scores else ""

    def as_rows(self, accuracy: Accuracy) -> dict[str, Rows]:
        """By the name of its file."""
        points = ([x.name, *row] for x in self.classes for row in x.points.round(4).tolist())
        figures: Rows = [[*each] for each in accuracy.shown(accuracy.overall).items()]
        mistakes: Rows = [[str(x.picture), x.words] for x in self.mistakes]
        return {
            "summary": [["figure", "value"], *figures],
            "classes": self.by_class(),
            "confusion": self.confusion(self.classes),
            "curves": [["class", "threshold", "precision", "recall"], *points],
            "mistakes": [
                ["picture", "mistakes"],
                *mistakes,
            ],
        }
