"""What every task's metric has, and the figures that it gives."""

from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import dataclass, field
from itertools import starmap
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from deploy.card import Card
from deploy.errors import ConfigError, InputError
from deploy.evaluation.metrics.resampling import ByPicture
from deploy.media.sources import one_frame_each
from deploy.tasks.base.predictor import runner_of


@dataclass
class Accuracy:
    """Figures from 0 to 1. The first is the headline; None means that no label bears on one."""

    overall: dict[str, float | None]
    by_class: dict[str, dict[str, float | None]]
    pictures: int
    trivial: tuple[str, ...] = ()  # figures that could only be 1, which no table shows
    # The figures that two models are compared by.
    by_picture: dict[str, Callable[[], ByPicture]] = field(default_factory=dict, compare=False)

    def shown(self, figures: dict[str, float | None]) -> dict[str, float | None]:
        return {name: value for name, value in figures.items() if name not in self.trivial}

    @property
    def headline(self) -> tuple[str, float]:
        name, value = next(iter(self.overall.items()))
        return name, value or 0.0


class Metric:
    """Labelled pictures, and how a model's results on them are scored.

    A subclass is made from the pictures' folder, the annotations, and the model's labels.
    """

    scores_lines = False  # of text: at the model's threshold, and with any recogniser after it
    pictures: list[Path]

    @classmethod
    def for_model(
        cls, card: Card, images: Path, annotations: Path | None, labels: list[str]
    ) -> "Metric":
        return cls(images, annotations, labels)  # type: ignore[call-arg]

    def answers(self, predictor: Any) -> Iterable[Any]:
        """A predictor's results for the pictures, with even their faintest parts."""
        return predictor.stream(
            one_frame_each(self.pictures), runner_of(predictor).threshold_for_all
        )

    def score(self, results: Iterable[Any]) -> Accuracy:
        return self.total(starmap(self.outcome, zip(self.pictures, results, strict=True)))

    def outcome(self, picture: Path, result: Any) -> Any:
        """What `total` needs of a result. It is small enough to keep for every picture."""
        (kept := copy(result)).frame = None
        return kept

    def total(self, outcomes: Iterable[Any]) -> Accuracy:
        raise NotImplementedError


def mean_defined(values: ArrayLike) -> float | None:
    """Of the entries that are defined: COCO marks the others with −1."""
    defined = np.asarray(values, float)
    defined = defined[defined >= 0]
    return float(defined.mean()) if defined.size else None


def required(annotations: Path | None, what: str) -> Path:
    if annotations is None:
        raise ConfigError(f"give --annotations: {what}")
    if not annotations.exists():
        raise InputError(f"{annotations} does not exist")
    return annotations
