"""A recogniser's share of wrong lines and characters. As in PaddleOCR, spaces do not count."""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from deploy.evaluation.labels.paddleocr import FORMATS, read_lines
from deploy.evaluation.metrics.base import Accuracy, Metric, required
from deploy.evaluation.metrics.resampling import Ratios
from deploy.geometry.matching import edit_distance
from deploy.geometry.text_lines import straightened
from deploy.tasks.base.predictor import runner_of
from deploy.tasks.text_recognition import Text


def text_counts(pairs: Iterable[tuple[str, str]]) -> np.ndarray:
    """For labels with what was read there: right lines, lines, edits and characters."""
    bare = [(label.replace(" ", ""), read.replace(" ", "")) for label, read in pairs]
    rows = [(a == b, 1, edit_distance(a, b), len(a)) for a, b in bare]
    return np.reshape(rows, (-1, 4)).sum(0)


def add_text_figures(accuracy: Accuracy, counts: np.ndarray) -> None:
    """`counts` has a row for each picture."""
    right, lines, edits, characters = counts.sum(0).tolist()
    figures = {
        "line_accuracy": right / max(lines, 1),
        "line_error_rate": 1 - right / max(lines, 1),
        "character_error_rate": edits / max(characters, 1),
    }
    accuracy.overall |= figures
    accuracy.by_class["text"] = accuracy.overall
    by_picture = partial(Ratios, ["text"], counts[:, :1], counts[:, 1:2], is_pooled=True)
    accuracy.by_picture["line_accuracy"] = by_picture


class TextMetric(Metric):
    """On the labelled boxes, so that no detector's misses count."""

    def __init__(self, images: Path, annotations: Path | None, labels: list[str]) -> None:
        every = read_lines(required(annotations, FORMATS), images)
        self._lines = {path: [x for x in own if x.is_legible] for path, own in every.items()}
        self.pictures = [path for path, own in self._lines.items() if own]

    def answers(self, predictor: Any) -> Iterator[Text]:
        """A picture's lines are joined by line breaks, which no dictionary holds."""
        for picture in self.pictures:
            pixels = runner_of(predictor).decode(picture)
            crops = [
                straightened(pixels, x.outline) if x.points else pixels
                for x in self._lines[picture]
            ]
            read = iter(predictor.predict([crop for crop in crops if crop.size]))
            yield Text("\n".join(next(read).text if crop.size else "" for crop in crops), 1)

    def outcome(self, picture: Path, result: Text) -> np.ndarray:
        labels = (line.transcription for line in self._lines[picture])
        return text_counts(zip(labels, result.text.split("\n"), strict=True))

    def total(self, outcomes: Iterable[np.ndarray]) -> Accuracy:
        add_text_figures(accuracy := Accuracy({}, {}, len(self.pictures)), np.array(list(outcomes)))
        return accuracy


METRIC = TextMetric
