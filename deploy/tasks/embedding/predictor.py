"""Embedding."""

import numpy as np

from deploy.backend.stages.base import Tensors
from deploy.card.readouts import EmbeddingReadout
from deploy.geometry.placement import Placement
from deploy.tasks.base.predictor import Predictor
from deploy.tasks.embedding.result import Embedding


class Embedder(Predictor[Embedding]):
    """Gives one vector for a picture."""

    task = "embedding"
    _readout: EmbeddingReadout

    def _read(
        self, tensors: Tensors, index: int, placement: Placement, threshold: float
    ) -> Embedding:
        vector = tensors[self._readout.tensors[0]][index].flatten()
        if self._readout.values == "raw_unit_vector":
            vector /= max(float(np.linalg.norm(vector)), 1e-12)
        return Embedding(vector)
