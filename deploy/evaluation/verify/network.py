"""How raw outputs are judged."""

import numpy as np

from deploy.backend.probe import tensor_error
from deploy.evaluation.quality import Quality
from deploy.evaluation.verify.comparison import Comparison, Tally
from deploy.evaluation.verify.trial import Trial
from deploy.tasks.network import Outputs


class OutputComparison(Comparison):
    """The worst of the outputs counts."""

    kind = Outputs

    def error(self, answer: Outputs) -> float:
        return max(tensor_error(answer.tensors[k], x) for k, x in self.theirs.tensors.items())

    def count(self, answer: Outputs, tally: Tally) -> None:
        tally.add_error(self.error(answer))


class OutputTrial(Trial):
    comparison = OutputComparison


def _agreement(ours: Outputs, theirs: Outputs) -> tuple[float, float]:
    return sum(_likeness(ours.tensors[k], x) for k, x in theirs.tensors.items()), len(ours.tensors)


def _likeness(ours: np.ndarray, theirs: np.ndarray) -> float:
    """One, less the error as a share of the values."""
    if ours.shape != theirs.shape:
        return 0.0
    error, size = (
        np.linalg.norm(x.ravel()) for x in (np.subtract(ours, theirs, dtype=float), theirs)
    )
    return max(0.0, 1 - float(error) / max(float(size), 1e-12))


QUALITY = Quality(OutputTrial, _agreement, most_disagreement=0.05, metric=None)
