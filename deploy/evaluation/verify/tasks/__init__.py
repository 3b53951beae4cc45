"""How two results of one task are compared. Each task has a module here, under its name."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Generic, TypeVar

import numpy as np

from deploy.evaluation.verify.comparison import Comparison
from deploy.evaluation.verify.reference import Reference
from deploy.tasks.base.result import Result

R = TypeVar("R", bound=Result)


@dataclass(frozen=True)
class Criteria(Generic[R]):
    """A task's module has one, named `CRITERIA`."""

    comparison: type[Comparison]  # of a predictor's result with Paddle's
    # Of two results for one picture: how much agrees, and out of how much.
    agreement: Callable[[R, R], tuple[float, float]]
    # What INT8 may cost. It is stricter than a loss of accuracy: few changed answers are worse.
    most_disagreement: float
    # A subclass, where Paddle's tensors cannot be read as the predictor reads its own.
    reference: type[Reference] = Reference

    def mean_agreement(self, ours: Iterable[R], theirs: Iterable[R]) -> float:
        each = [self.agreement(a, b) for a, b in zip(ours, theirs, strict=True)]
        agreed, total = np.sum(each, axis=0)
        return float(agreed / total) if total else 1.0


def criteria_of(task: str) -> Criteria[Any]:
    return import_module(f"{__name__}.{task}").CRITERIA
