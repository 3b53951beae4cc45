"""Comparing two sets of raw outputs."""

import numpy as np

from deploy.backend.probe import tensor_error
from deploy.evaluation.verify.comparison import AgreementStats, Comparison
from deploy.evaluation.verify.tasks import Criteria
from deploy.tasks.network import Outputs


class OutputComparison(Comparison):
    """The worst of the outputs counts."""

    kind = Outputs

    def error(self, answer: Outputs) -> float:
        return max(tensor_error(answer.tensors[k], x) for k, x in self.theirs.tensors.items())

    def count(self, answer: Outputs, stats: AgreementStats) -> None:
        stats.add_error(self.error(answer))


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


CRITERIA = Criteria(OutputComparison, _agreement, most_disagreement=0.05)
