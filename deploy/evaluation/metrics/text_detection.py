"""A text detector's H-mean, by the rules of ICDAR 2015 as PaddleOCR applies them."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyclipper

from deploy.errors import InputError
from deploy.evaluation.labels.paddleocr import FORMATS, read_lines
from deploy.evaluation.metrics.base import Accuracy, Metric, required
from deploy.evaluation.metrics.resampling import Ratios
from deploy.evaluation.metrics.text_recognition import add_text_figures, text_counts
from deploy.geometry import polygons
from deploy.geometry.overlap import touch
from deploy.media.sources import one_frame_each
from deploy.tasks.detection.result import Detections

_STEPS_A_PIXEL = 256  # Clipper works in whole numbers


class TextBoxMetric(Metric):
    """After a chain with a recogniser, it also scores the text."""

    scores_lines = True

    def __init__(self, images: Path, annotations: Path | None, labels: list[str]) -> None:
        self._lines = read_lines(required(annotations, FORMATS), images)
        if any(line.points is None for own in self._lines.values() for line in own):
            raise InputError(
                f"{annotations} holds text without boxes, which only suits a recogniser"
            )
        self.pictures = list(self._lines)

    def answers(self, predictor: Any) -> Iterable[Detections]:
        """At the model's own threshold, on which this metric depends."""
        return predictor.stream(one_frame_each(self.pictures))

    def outcome(self, picture: Path, result: Detections) -> np.ndarray:
        """Matched lines, labelled ones and found ones, and then any counts of the text."""
        labels, found = self._lines[picture], result.outline.reshape(-1, 4, 2)
        shared = np.array([_shared_areas(x.outline, found) for x in labels]).reshape(
            len(labels), len(found)
        )
        own, is_legible = (
            polygons.area(result.outline),
            np.array([x.is_legible for x in labels], bool),
        )
        is_free = ~(shared[~is_legible] > own / 2).any(0)
        counted, pairs = int(is_free.sum()), []
        for label, row in zip(labels, shared, strict=True):
            if label.is_legible:
                union = own + polygons.area(label.outline.ravel()) - row
                matches = np.flatnonzero(is_free & (row > union / 2))[:1]
                is_free[matches] = False
                pairs.append((label.transcription, matches))
        boxes = [sum(len(matches) for _, matches in pairs), len(pairs), counted]
        if result.then is None:
            return np.array(boxes)
        read = np.array([each.text if each else "" for each in result.then], object)
        counts = text_counts((label, "".join(read[matches])) for label, matches in pairs)
        counts[2] += len("".join(read[is_free]).replace(" ", ""))  # read where nothing is written
        return np.append(boxes, counts)

    def total(self, outcomes: Iterable[np.ndarray]) -> Accuracy:
        counts = np.array(list(outcomes))
        matched, labelled, found = counts[:, :3].sum(0).tolist()
        overall: dict[str, float | None] = {
            "hmean": 2 * matched / max(labelled + found, 1),
            "precision": matched / found if found else None,
            "recall": matched / labelled if labelled else None,
        }
        both = counts[:, 1:3].sum(1, keepdims=True)
        by_picture = partial(Ratios, ["text"], 2 * counts[:, :1], both, is_pooled=True)
        accuracy = Accuracy(
            overall, {"text": overall}, len(self.pictures), by_picture={"hmean": by_picture}
        )
        if counts.shape[1] > 3:
            add_text_figures(accuracy, counts[:, 3:])
        return accuracy


def _shared_areas(label: np.ndarray, found: np.ndarray) -> np.ndarray:
    """A label may be any polygon, as round a curved line."""
    areas, bounds = np.zeros(len(found)), polygons.bounds(found.reshape(-1, 8))
    for row in np.flatnonzero(touch(polygons.bounds(label.ravel()), bounds)):
        clipper = pyclipper.Pyclipper()
        try:
            for outline, kind in ((label, pyclipper.PT_SUBJECT), (found[row], pyclipper.PT_CLIP)):
                clipper.AddPath((outline * _STEPS_A_PIXEL).round().tolist(), kind)
        except pyclipper.ClipperException:  # one has no area
            continue
        parts = clipper.Execute(pyclipper.CT_INTERSECTION)
        areas[row] = abs(sum(map(pyclipper.Area, parts))) / _STEPS_A_PIXEL**2
    return areas


METRIC = TextBoxMetric
