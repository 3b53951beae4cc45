"""The ways of running a model that are set beside Paddle, each with its own rule."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from deploy.backend.compile.checks import RULES, tolerance
from deploy.backend.devices.precisions import advice
from deploy.backend.runtime.reference import CpuReference
from deploy.evaluation.verify.comparison import Tally
from deploy.evaluation.verify.trial import Comparisons, Trial
from deploy.tasks.base.predictor import Predictor, runner_of

# For an INT8 file of a float model.
_ROUGH_SHARE, _ROUGH_ERROR = 0.9, 0.25
ROUGH_RULE = (
    f"The file is INT8 and Paddle's model is not, so it need only be near: {_ROUGH_SHARE:.0%} of "
    f"each count must agree, and tensors be within {_ROUGH_ERROR} of their range. `deploy eval` "
    "measures what INT8 costs."
)


@dataclass
class Route:
    """One way of running the model, and how far it agrees with Paddle so far."""

    name: str
    run: Callable[[Trial], Comparisons]
    tally: Tally
    predictor: Predictor[Any] | None = None
    is_judged: bool = True
    fails_on: Path | None = None
    cause: str | None = None  # of a failure, if that needs no search

    def add(self, trial: Trial, outcome: Comparisons, path: Path) -> None:
        for each in outcome.reported:
            each.count(each.ours, self.tally)
        if self.is_judged:
            self.fails_on = None if self._passes(trial, outcome) else self.fails_on or path

    def notes(self) -> list[str]:
        return []

    def _passes(self, trial: Trial, outcome: Comparisons) -> bool:
        """On all the pictures so far."""
        if self.tally.is_rough:
            error = self.tally.largest_error or 0
            return self.tally.least_share >= _ROUGH_SHARE and error <= _ROUGH_ERROR
        return not self.fails_on and all(each.passed for each in outcome.all)


@dataclass
class ReducedRoute(Route):
    """In f16 or bf16. The answers are reported, and the device is judged by its raw scores.

    Rounding rightly swaps boxes and labels that all but tie, so answers cannot show a fault.
    """

    yardstick: CpuReference = field(kw_only=True)
    _worst: float = 0.0
    _allowed: float = 0.0

    def notes(self) -> list[str]:
        rule = RULES[self.yardstick.precision]
        return [
            f"{self.name} is judged by its raw scores, which are {self._worst:.1%} from the CPU's "
            f"in f32 where {self._allowed:.1%} is allowed: {rule.always_allowed:.0%}, or "
            f"{rule.margin} times what rounding the weights does to this model, up to "
            f"{rule.never_allowed:.0%}. `deploy eval` measures what the precision costs."
        ]

    def _passes(self, trial: Trial, outcome: Comparisons) -> bool:
        assert self.predictor
        tensors, yardstick = runner_of(self.predictor).tensors_for(trial.picture), self.yardstick
        found = yardstick.deviation(tensors)
        allowed = tolerance(yardstick.precision, found, lambda: yardstick.sensitivity(tensors))
        if not self.fails_on and (found >= self._worst or found > allowed):
            self._worst, self._allowed = found, allowed
        self.cause = f"The file agrees, and {self.name} does not. " + advice(
            self.predictor.device, yardstick.precision
        )
        return not self.fails_on and found <= allowed
