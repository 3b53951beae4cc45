"""Classification."""

from typing import Any

import numpy as np

from deploy.errors import ConfigError
from deploy.files import PathLike
from deploy.results import Classes, names_of
from deploy.runtime.activations import sigmoid, softmax
from deploy.runtime.engine import Tensors
from deploy.runtime.model_file import ModelFile
from deploy.runtime.predictor import Predictor
from deploy.runtime.preprocess import Placement


class Classifier(Predictor[Classes]):
    """Gives every class with its probability, unless `threshold` or `top_k` cuts the list."""

    task = "classification"

    def __init__(
        self,
        path: PathLike | ModelFile,
        device: str = "AUTO",
        threshold: float | None = None,
        precision: str | None = None,
        *,
        top_k: int | None = None,
        **options: Any,
    ) -> None:
        if top_k is not None and top_k < 1:
            raise ConfigError(f"top_k must be at least 1, not {top_k}")
        super().__init__(path, device, threshold or 0.0, precision, **options)
        self.top_k = top_k

    def _read(
        self, tensors: Tensors, index: int, placement: Placement, threshold: float
    ) -> Classes:
        scores = tensors[self._readout.tensors[0]][index].ravel()
        if self._readout.values == "logits":
            scores = softmax(scores)
        elif self._readout.values == "independent_logits":
            scores = sigmoid(scores)
        best = np.argsort(-scores, kind="stable")[: self.top_k]
        best = best[scores[best] >= threshold]
        return Classes(best, scores[best], names_of(self.labels, best))
