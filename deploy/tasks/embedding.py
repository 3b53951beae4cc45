"""Embedding: `Embedder`, and the `Embedding` that it gives."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from deploy.backend.stages.base import Tensors
from deploy.card.readouts import EmbeddingReadout
from deploy.geometry.placement import Placement
from deploy.media.pictures.decoding import Picture, Pixels
from deploy.support.wording import counted
from deploy.tasks.base.predictor import Predictor
from deploy.tasks.base.result import Record, Result
from deploy.tasks.base.runner import Runner


@dataclass(eq=False, repr=False)
class Embedding(Result):
    vector: NDArray[np.float32]

    _is_drawn = False

    def _summary(self) -> str:
        return counted(len(self.vector), "value")

    def to_list(self) -> list[Record]:
        return [{"vector": self.vector.tolist()}]

    def draw(self, img: Picture) -> Pixels:
        """A vector has nothing to show, so this is the picture itself."""
        return self._pixels(img).copy()


class EmbeddingRunner(Runner[Embedding]):
    task = "embedding"
    _readout: EmbeddingReadout

    def _read(
        self, tensors: Tensors, index: int, placement: Placement, threshold: float
    ) -> Embedding:
        vector = tensors[self._readout.tensors[0]][index].flatten()
        if self._readout.values == "raw_unit_vector":
            vector /= max(float(np.linalg.norm(vector)), 1e-12)
        return Embedding(vector)


class Embedder(Predictor[Embedding], runner=EmbeddingRunner):
    """Gives one vector for a picture."""
