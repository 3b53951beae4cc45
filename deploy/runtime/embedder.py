"""Embedding."""

import numpy as np

from deploy.geometry.placement import Placement
from deploy.results import Embedding
from deploy.runtime.engine import Tensors
from deploy.runtime.predictor import Predictor


class Embedder(Predictor[Embedding]):
    """Gives one vector for a picture."""

    task = "embedding"

    def _read(
        self, tensors: Tensors, index: int, placement: Placement, threshold: float
    ) -> Embedding:
        vector = tensors[self._readout.tensors[0]][index].flatten()
        if self._readout.values == "raw_unit_vector":
            vector /= max(float(np.linalg.norm(vector)), 1e-12)
        return Embedding(vector)
