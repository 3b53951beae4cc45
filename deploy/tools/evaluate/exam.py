"""What the tasks' measures of accuracy share."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np


@dataclass
class Accuracy:
    """Figures from 0 to 1. The first is the headline; None means that no label bears on one."""

    overall: dict[str, float | None]
    by_class: dict[str, dict[str, float | None]]
    pictures: int

    @property
    def headline(self) -> tuple[str, float]:
        name, value = next(iter(self.overall.items()))
        return name, value or 0.0


class Exam:
    """Labelled pictures, and how a model's results on them are scored."""

    pictures: list[Path]

    def score(self, results: Iterable[Any]) -> Accuracy:
        raise NotImplementedError


def mean_defined(values: Any) -> float | None:
    """Of the entries that are defined: COCO marks the others with −1."""
    defined = np.asarray(values, float)
    defined = defined[defined >= 0]
    return float(defined.mean()) if defined.size else None
