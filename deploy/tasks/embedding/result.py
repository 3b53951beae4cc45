"""What an embedding model gives."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from deploy.media.pictures import Picture, Pixels
from deploy.tasks.base.result import Record, Result


@dataclass(eq=False)
class Embedding(Result):
    vector: NDArray[np.float32]

    def to_list(self) -> list[Record]:
        return [{"vector": self.vector.tolist()}]

    def draw(self, img: Picture) -> Pixels:
        """A vector has nothing to show, so this is the picture itself."""
        return self._pixels(img).copy()
