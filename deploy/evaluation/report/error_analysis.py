"""Error analysis: what a model takes for what, and on which pictures."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np

from deploy.media.pictures.decoding import Pixels
from deploy.tasks.base.predictor import Predictor, runner_of
from deploy.tasks.base.result import names_of

NOTHING = -1  # as a label, the prediction is a false alarm; as a prediction, a miss
_LEAST_LIKENESS = 0.5


class Mistake(NamedTuple):
    weight: float
    words: str
    picture: Path
    by_class: Mapping[int, float]  # the weight of what concerns each, as label or as prediction


class Matching(NamedTuple):
    pairs: Counter[tuple[int, int]]  # by label, then prediction
    wrong_labels: dict[int, str]  # the kind of each mistake, by row
    wrong_predictions: dict[int, str]


class Curve(NamedTuple):
    """One point for each threshold that changes the answer, from the highest."""

    threshold: np.ndarray
    precision: np.ndarray
    recall: np.ndarray


class ScoredPredictions(NamedTuple):
    """Parallel arrays of the predictions that a threshold lets through or drops."""

    class_id: np.ndarray
    confidence: np.ndarray
    is_right: np.ndarray
    picture: np.ndarray  # a number for each

    def pick(self, rows: np.ndarray) -> "ScoredPredictions":
        return ScoredPredictions(*(column[rows] for column in self))

    def curve(self, labelled: int) -> Curve | None:
        if not (labelled and len(self.confidence)):
            return None
        _, scores, hits, _ = self.pick(np.argsort(-self.confidence, kind="stable"))
        ends = np.flatnonzero(np.diff(scores, append=-np.inf))
        right = hits.cumsum()[ends]
        halfway = (scores[ends] + np.append(scores[1:], scores[-1] * 0.99)[ends]) / 2
        return Curve(halfway.astype(float), right / (ends + 1), right / labelled)


class ErrorAnalysis:
    """Filled one picture at a time. A task's module names its subclass `ANALYSIS`."""

    unit: ClassVar[str]  # what is counted
    rule: str  # what counts as right, in words
    marks = ""  # how the drawings show the mistakes

    def __init__(self, metric: Any, predictor: Predictor[Any]) -> None:
        self._metric, self.predictor = metric, predictor
        self.confusion = Counter[tuple[int, int]]()  # by label, then prediction
        self.mistakes: list[Mistake] = []
        self.takes_thresholds_by_class = runner_of(predictor).has_scores
        self.fallback_class: int | None = None  # the answer where the threshold is not reached
        self._scored = [
            ScoredPredictions(*(np.empty(0, kind) for kind in (int, np.float32, bool, int)))
        ]
        self._numbers: dict[Path, int] = {}

    def add(self, picture: Path, result: Any) -> None:
        """The result has even its faintest parts."""
        raise NotImplementedError

    def drawings(self, picture: Path) -> tuple[Pixels, Pixels]:
        """The labels, and the prediction."""
        raise NotImplementedError

    def name(self, class_id: int) -> str:
        return names_of(self.predictor.labels, np.array([class_id]))[0]

    def scored(self) -> ScoredPredictions:
        return ScoredPredictions(*map(np.concatenate, zip(*self._scored, strict=True)))

    def _note_scores(
        self, picture: Path, class_id: np.ndarray, scores: np.ndarray, hits: np.ndarray
    ) -> None:
        number = self._numbers.setdefault(picture, len(self._numbers))
        self._scored.append(
            ScoredPredictions(class_id, scores.astype("f"), hits, np.full(len(hits), number))
        )

    def _match(
        self,
        picture: Path,
        labelled: np.ndarray,
        predicted: np.ndarray,
        scores: np.ndarray,
        likeness: np.ndarray,
        is_sure: np.ndarray,
        is_ignored: np.ndarray,
    ) -> Matching:
        """As in COCO, the best score takes the most similar free label of its class.

        A prediction that is left over and passes the threshold may take a label of another class.
        `likeness` is predictions × labels. An ignored prediction counts only if it is right.
        """
        order, owner = np.argsort(-scores, kind="stable"), np.full(len(labelled), NOTHING)

        def take(row: int, is_open: np.ndarray) -> bool:
            offers = likeness[row] * (is_open & (owner == NOTHING))
            if is_taken := offers.max(initial=0) >= _LEAST_LIKENESS:
                owner[offers.argmax()] = row
            return bool(is_taken)

        is_hit = np.zeros(len(scores), bool)
        is_hit[order] = [take(row, labelled == predicted[row]) for row in order]
        counts = is_hit | ~is_ignored
        self._note_scores(picture, predicted[counts], scores[counts], is_hit[counts])
        owner[~np.append(is_sure, False)[owner]] = NOTHING
        spare = [row for row in order if is_sure[row] and counts[row] and not is_hit[row]]
        alarms = [row for row in spare if not take(row, labelled != predicted[row])]
        taken_for = np.append(predicted, NOTHING)[owner]
        pairs = Counter(zip(labelled.tolist(), taken_for.tolist(), strict=True))
        wrong = np.flatnonzero(taken_for != labelled).tolist()
        return Matching(
            pairs + Counter((NOTHING, int(predicted[row])) for row in alarms),
            {row: "missed" if owner[row] == NOTHING else "wrong class" for row in wrong},
            {int(row): "false" if row in alarms else "wrong class" for row in spare},
        )

    def _note_pairs(self, picture: Path, pairs: Counter[tuple[int, int]]) -> None:
        self.confusion += pairs
        kinds, by_class = Counter[str](), Counter[int]()
        for (label, prediction), count in pairs.items():
            if label != prediction:
                kind = {prediction: "missed", label: "false"}.get(NOTHING, "of the wrong class")
                kinds[kind] += count
                by_class.update(dict.fromkeys({label, prediction} - {NOTHING}, count))
        if kinds:
            words = ", ".join(f"{count} {kind}" for kind, count in sorted(kinds.items()))
            self.mistakes.append(Mistake(kinds.total(), words, picture, by_class))
