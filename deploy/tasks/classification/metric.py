"""Top-1 and top-5, from one folder a class."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from deploy.errors import InputError
from deploy.media.sources import pictures_in
from deploy.tasks.base.labelled import match_categories
from deploy.tasks.base.metric import Accuracy, Metric, mean_defined
from deploy.tasks.classification.result import Classes


class ClassMetric(Metric):
    def __init__(self, images: Path, annotations: Path | None, labels: list[str]) -> None:
        self._names = _read_class_folders(annotations or images)
        # Shorter numbers first, so that folders named 2 and 10 keep their order.
        folders = sorted(set(self._names.values()), key=lambda n: (len(n) * n.isdecimal(), n))
        self._class_of = dict(zip(folders, match_categories(folders, labels), strict=True))
        self.pictures = list(self._names)

    def score(self, results: Iterable[Classes]) -> Accuracy:
        names = [self._names[picture] for picture in self.pictures]
        rows_of: dict[str, list[int]] = {name: [] for name in self._class_of}
        for row, name in enumerate(names):
            rows_of[name].append(row)
        hits = np.array(
            [
                [self._class_of[name] in result.class_id[:k] for k in (1, 5)]
                for name, result in zip(names, results, strict=True)
            ]
        )

        def figures(rows: slice | list[int]) -> dict[str, float | None]:
            return {"top1": mean_defined(hits[rows, 0]), "top5": mean_defined(hits[rows, 1])}

        return Accuracy(
            figures(slice(None)),
            {name: figures(rows) for name, rows in rows_of.items()},
            len(names),
        )


def _read_class_folders(images: Path) -> dict[Path, str]:
    """Each picture's class is the folder that it lies in, directly under `images`."""
    classes = {path: path.relative_to(images).parts for path in pictures_in(images)}
    if loose := [path for path, parts in classes.items() if len(parts) < 2]:
        raise InputError(
            f"{loose[0]} is in no class folder. Use one folder a class: {images}/cat/1.jpg"
        )
    return {path: parts[0] for path, parts in classes.items()}
