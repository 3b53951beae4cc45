"""The ways of running a model that are compared with the oracle, and when each passes."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from deploy.backend.compile.checks import RULES, tolerance
from deploy.backend.devices.precisions import advice
from deploy.backend.runtime.reference import CpuReference
from deploy.card import Size
from deploy.evaluation.verify.comparison import AgreementStats
from deploy.evaluation.verify.reference import Comparisons, Reference
from deploy.evaluation.verify.samples import Sample
from deploy.tasks.base.predictor import Predictor, runner_of

# For an INT8 file of a float model.
_NEAR_SHARE, _NEAR_ERROR = 0.9, 0.25
INT8_RULE = (
    f"The file is INT8 and its source is not, so it need only be near: {_NEAR_SHARE:.0%} of "
    f"each count must agree, and tensors must be within {_NEAR_ERROR} of their range. "
    "`deploy eval` measures what INT8 costs."
)


@dataclass
class RunMode:
    """One way of running the model, and how far it agrees with the oracle so far."""

    name: str
    run: Callable[[Reference], Comparisons]
    stats: AgreementStats
    predictor: Predictor[Any] | None = None
    is_judged: bool = True
    fails_on: Sample | None = None
    cause: str | None = None  # of a failure, if that needs no diagnosis
    most_sizes: int | None = None  # where each costs a compilation
    sizes: dict[Size, None] = field(default_factory=dict)  # of the inputs so far, in order

    def takes(self, size: Size) -> bool:
        return self.most_sizes is None or size in self.sizes or len(self.sizes) < self.most_sizes

    def add(self, reference: Reference, comparisons: Comparisons, sample: Sample) -> None:
        self.sizes[reference.size] = None
        for each in comparisons.reported:
            each.count(each.ours, self.stats)
        if self.is_judged and not (self.fails_on and self.cause):
            passes = self._passes(reference, comparisons)
            self.fails_on = None if passes else self.fails_on or sample

    def notes(self) -> list[str]:
        return []

    def _passes(self, reference: Reference, comparisons: Comparisons) -> bool:
        """On all the pictures so far."""
        if self.stats.is_approximate:
            error = self.stats.largest_error or 0
            return self.stats.least_share >= _NEAR_SHARE and error <= _NEAR_ERROR
        return not self.fails_on and all(each.passed for each in comparisons.all)


@dataclass
class ReducedPrecisionMode(RunMode):
    """In f16 or bf16. The answers are reported, and the device is judged by its raw scores.

    Correct rounding swaps boxes and labels that nearly tie, so the answers cannot show a fault.
    """

    precision: str = field(kw_only=True)
    cpu: Callable[[Size], CpuReference] = field(kw_only=True)
    _worst: float = 0.0
    _allowed: float = 0.0

    def notes(self) -> list[str]:
        rule = RULES[self.precision]
        return [
            f"{self.name} is judged by its raw scores, which are {self._worst:.1%} from the CPU's "
            f"in f32 where {self._allowed:.1%} is allowed: {rule.always_allowed:.0%}, or "
            f"{rule.margin} times what rounding the weights does to this model, up to "
            f"{rule.never_allowed:.0%}. `deploy eval` measures what the precision costs."
        ]

    def _passes(self, reference: Reference, comparisons: Comparisons) -> bool:
        assert self.predictor
        tensors = runner_of(self.predictor).tensors_for(reference.picture)
        cpu = self.cpu(reference.size)
        found = cpu.deviation(tensors)
        allowed = tolerance(cpu.precision, found, lambda: cpu.sensitivity(tensors))
        if not self.fails_on and (found >= self._worst or found > allowed):
            self._worst, self._allowed = found, allowed
        self.cause = f"The file agrees, and {self.name} does not. " + advice(
            self.predictor.device, cpu.precision
        )
        return not self.fails_on and found <= allowed
