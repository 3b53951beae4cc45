"""Semantic segmentation."""

import cv2
import numpy as np

from deploy.results import Mask
from deploy.runtime.activations import sigmoid
from deploy.runtime.engine import Tensors
from deploy.runtime.predictor import Predictor
from deploy.runtime.preprocess import Placement


class Segmenter(Predictor[Mask]):
    """Gives each pixel's class. `threshold` matters only to a model with one output channel."""

    task = "segmentation"

    def read_outputs(self, tensors: Tensors, placement: Placement) -> Mask:
        name = self._readout.tensors[0]
        if self._readout.values == "logits":
            tensors = {name: tensors[name].argmax(self._readout.class_axis)}
        return super().read_outputs(tensors, placement)

    def _read(self, tensors: Tensors, index: int, placement: Placement, threshold: float) -> Mask:
        labels = tensors[self._readout.tensors[0]][index]
        if labels.ndim == 3:
            labels = labels[0] if labels.shape[0] == 1 else labels[..., 0]
        if self._readout.values == "independent_logits":
            labels = sigmoid(labels)
        if labels.dtype.kind == "f" and self._readout.values != "labels":
            labels = (labels > threshold).view(np.uint8)
        elif labels.dtype != np.uint8:
            labels = labels.astype(np.int32)

        # The part that the resized picture covers. The map may be coarser than the canvas.
        zoom = np.divide(labels.shape, self._steps.size)
        rows, columns = np.maximum(1, (placement.resized * zoom).round().astype(int)).tolist()
        if self._steps.fit == "crop":  # what the crop left out is class 0
            top, left = (placement.offset * zoom).astype(int)
            margins = (
                (top, max(0, rows - top - len(labels))),
                (left, max(0, columns - left - labels.shape[1])),
            )
            labels = np.pad(labels, margins)
        size = placement.picture[::-1]
        return Mask(
            cv2.resize(labels[:rows, :columns], size, interpolation=cv2.INTER_NEAREST), self.labels
        )
