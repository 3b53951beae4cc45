"""Comparing two embeddings."""

import numpy as np

from deploy.evaluation.verify.comparison import Comparison
from deploy.evaluation.verify.tasks import Criteria
from deploy.tasks.embedding import Embedding


class VectorComparison(Comparison):
    kind = Embedding

    def values(self, answer: Embedding) -> np.ndarray:
        return answer.vector


def _cosine(ours: Embedding, theirs: Embedding) -> tuple[float, float]:
    lengths = np.linalg.norm(ours.vector) * np.linalg.norm(theirs.vector)
    is_equal = np.array_equal(ours.vector, theirs.vector)
    return float(ours.vector @ theirs.vector / lengths) if lengths else float(is_equal), 1.0


CRITERIA = Criteria(VectorComparison, _cosine, most_disagreement=0.01)
