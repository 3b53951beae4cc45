"""The report's tables: an error analysis's figures, class by class."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import yaml

from deploy.card.selection import Selection
from deploy.evaluation.metrics.base import Accuracy
from deploy.evaluation.report.error_analysis import NOTHING, Curve, ErrorAnalysis, Mistake
from deploy.evaluation.report.thresholds import right_and_given, suggested
from deploy.tasks.base.predictor import runner_of

Table = list[list[object]]
MOST_PICTURES, MOST_PICTURED_CLASSES, PICTURES_OF_A_CLASS = 24, 100, 3
THRESHOLDS_FILE = "thresholds.yml"
_MOST_POINTS = 200
_HEADING = ["class", "labelled", "predicted", "right", "false", "missed", "precision", "recall"]
_AT_SUGGESTED = ["suggested_threshold", "precision_there", "recall_there", "f1_there"]
_EVEN_ODDS = 0.5  # where to start for a classifier, whose default of 0 gives every class


def _shares(right: int, predicted: int, labelled: int) -> list[float | None]:
    """Precision, recall and F1."""
    parts = (right, predicted), (right, labelled), (2 * right, predicted + labelled)
    return [round(part / whole, 4) if whole else None for part, whole in parts]


@dataclass
class ClassFigures:
    class_id: int
    name: str
    labelled: int
    predicted: int
    right: int
    curve: Curve | None = None
    # The suggested threshold, and the precision, recall and F1 there.
    at_suggested: list[float | None] | None = None

    @property
    def wrong(self) -> int:
        return self.labelled + self.predicted - 2 * self.right

    @property
    def points(self) -> np.ndarray:
        """Enough of the curve to draw it: rows of threshold, precision and recall."""
        whole = np.column_stack(self.curve) if self.curve else np.empty((0, 3))
        return whole[np.linspace(0, len(whole) - 1, min(len(whole), _MOST_POINTS), dtype=int)]


class Tables:
    def __init__(self, analysis: ErrorAnalysis) -> None:
        self._analysis = analysis
        labelled, predicted = Counter[int](), Counter[int]()
        for (label, prediction), count in analysis.confusion.items():
            labelled[label] += count
            predicted[prediction] += count
        self.has_nothing = NOTHING in labelled or NOTHING in predicted
        self.classes = [
            ClassFigures(i, analysis.name(i), labelled[i], predicted[i], analysis.confusion[i, i])
            for i in sorted({*labelled, *predicted} - {NOTHING})
        ]
        self.mistakes = sorted(analysis.mistakes, key=lambda mistake: -mistake.weight)
        self._scored = scored = analysis.scored()
        tested = [x for x in self.classes if x.labelled and x.class_id != analysis.fallback_class]
        self._labelled = sum(x.labelled for x in tested)
        self.suggestion = suggested(
            scored,
            self._labelled,
            analysis.predictor.threshold or _EVEN_ODDS,
            [x.class_id for x in tested] if analysis.takes_thresholds_by_class else [],
        )
        for x in tested:
            own = scored.pick(scored.class_id == x.class_id)
            if curve := own.curve(x.labelled):
                least = self.suggestion.by_class.get(x.class_id, self.suggestion.threshold)
                x.curve = curve
                x.at_suggested = [
                    least,
                    *_shares(*right_and_given(own, self.suggestion), x.labelled),
                ]

    def pictured(self) -> list[Mistake]:
        """The worst of all, and then those that are only the worst of a class."""
        chosen = {x.picture for x in self.mistakes[:MOST_PICTURES]}
        for figures in sorted(self.classes, key=lambda x: -x.wrong)[:MOST_PICTURED_CLASSES]:
            own = [x for x in self.mistakes if figures.class_id in x.by_class]
            own.sort(key=lambda x: -x.by_class[figures.class_id])
            chosen |= {x.picture for x in own[:PICTURES_OF_A_CLASS]}
        return [x for x in self.mistakes if x.picture in chosen]

    def by_class(self) -> Table:
        more = _AT_SUGGESTED * any(x.curve for x in self.classes)
        rows: Table = [[*_HEADING, *more]]
        for x in self.classes:
            counts = x.labelled, x.predicted, x.right, x.predicted - x.right, x.labelled - x.right
            shares = _shares(x.right, x.predicted, x.labelled)[:2]
            rows.append([x.name, *counts, *shares, *(x.at_suggested or [None] * len(more))])
        return rows

    def comparison(self) -> Table:
        """Of all classes together, under the present thresholds and the suggested ones."""
        rows: Table = [["thresholds", "right", "false", "missed", "precision", "recall", "F1"]]
        choices: dict[str, Selection] = {"suggested": self.suggestion}
        if (present := runner_of(self._analysis.predictor).selection()).floor:
            choices = {"present": present} | choices
        for name, selection in choices.items():
            right, given = right_and_given(self._scored, selection)
            shares = _shares(right, given, self._labelled)
            rows.append([name, right, given - right, self._labelled - right, *shares])
        return rows

    def confusion(self, classes: list[ClassFigures]) -> Table:
        """A row for each label, and a column for each prediction."""
        names = {x.class_id: x.name for x in classes} | (
            {NOTHING: "(nothing)"} if self.has_nothing else {}
        )
        counts = self._analysis.confusion
        rows: Table = [[name, *(counts[i, j] for j in names)] for i, name in names.items()]
        return [["label \\ prediction", *names.values()], *rows]

    def config(self) -> str:
        """Of the suggested thresholds, for `deploy export`."""
        words = self.suggestion.in_words(runner_of(self._analysis.predictor).vocabulary)
        threshold = words if self.suggestion.by_class else self.suggestion.threshold
        return yaml.safe_dump({"threshold": threshold}, allow_unicode=True, sort_keys=False).strip()

    def as_rows(self, accuracy: Accuracy) -> dict[str, Table]:
        """By the name of its file."""
        points = ([x.name, *row] for x in self.classes for row in x.points.round(4).tolist())
        figures: Table = [[*each] for each in accuracy.shown(accuracy.overall).items()]
        mistakes: Table = [[str(x.picture), x.words] for x in self.mistakes]
        return {
            "summary": [["figure", "value"], *figures],
            "classes": self.by_class(),
            "confusion": self.confusion(self.classes),
            "curves": [["class", "threshold", "precision", "recall"], *points],
            "mistakes": [["picture", "mistakes"], *mistakes],
        }
