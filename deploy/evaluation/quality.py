"""How a task's answers are judged: against Paddle, against the float model, and against labels."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np

from deploy.evaluation.metrics.base import Metric
from deploy.evaluation.report.review import Review
from deploy.evaluation.verify.trial import Trial
from deploy.tasks.base.result import Result

R = TypeVar("R", bound=Result)


@dataclass(frozen=True)
class Quality(Generic[R]):
    trial: type[Trial]
    # Of two results for one picture: how much agrees, and out of how much.
    agreement: Callable[[R, R], tuple[float, float]]
    # What INT8 may cost. It is stricter than a loss of accuracy: few changed answers are worse.
    most_disagreement: float
    # Takes the pictures' folder, the annotations, and the model's labels.
    metric: Callable[[Path, Path | None, list[str]], Metric] | None
    review: type[Review] | None = None  # of that metric's labels, for a report

    def mean_agreement(self, ours: Iterable[R], theirs: Iterable[R]) -> float:
        each = [self.agreement(a, b) for a, b in zip(ours, theirs, strict=True)]
        agreed, total = np.sum(each, axis=0)
        return float(agreed / total) if total else 1.0


def quality_of(task: str) -> Quality[Any]:
    return import_module(f"deploy.evaluation.verify.{task}").QUALITY
