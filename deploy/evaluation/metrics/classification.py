"""A classifier's top-1 and top-5 accuracy."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from deploy.evaluation.labels.classes import read_class_folders, read_list
from deploy.evaluation.metrics.base import Accuracy, Metric, mean_defined
from deploy.evaluation.metrics.resampling import Ratios
from deploy.tasks.classification import Classes


class ClassMetric(Metric):
    def __init__(self, images: Path, annotations: Path | None, labels: list[str]) -> None:
        self._names, self._class_of = (
            read_list(annotations, images, labels)
            if annotations and annotations.is_file()
            else read_class_folders(annotations or images, labels)
        )
        self.pictures = list(self._names)
        self._trivial = ("top5",) if len(labels) <= 5 else ()

    def class_of(self, picture: Path) -> int:
        return self._class_of[self._names[picture]]

    def outcome(self, picture: Path, result: Classes) -> list[bool]:
        return [self.class_of(picture) in result.class_id[:k] for k in (1, 5)]

    def total(self, outcomes: Iterable[list[bool]]) -> Accuracy:
        names = [self._names[picture] for picture in self.pictures]
        rows_of: dict[str, list[int]] = {name: [] for name in self._class_of}
        for row, name in enumerate(names):
            rows_of[name].append(row)
        hits = np.array(list(outcomes))

        def by_picture() -> Ratios:
            is_of = np.equal.outer(np.array(names, object), np.array(list(rows_of), object))
            return Ratios(list(rows_of), is_of * hits[:, :1], is_of, is_pooled=True)

        def figures(rows: slice | list[int]) -> dict[str, float | None]:
            return {"top1": mean_defined(hits[rows, 0]), "top5": mean_defined(hits[rows, 1])}

        return Accuracy(
            figures(slice(None)),
            {name: figures(rows) for name, rows in rows_of.items()},
            len(names),
            self._trivial,
            {"top1": by_picture},
        )


METRIC = ClassMetric
