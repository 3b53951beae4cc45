"""Semantic segmentation: from the network's tensors to a class for each pixel of a picture."""

import cv2
import numpy as np

from deploy.backend.stages.base import Tensors
from deploy.backend.stages.graph import ArgMax
from deploy.card import Card
from deploy.card.readouts import SegmentationReadout
from deploy.geometry.placement import Placement
from deploy.media.pictures.decoding import Decoded, decode
from deploy.tasks.base.predictor import TilingPredictor
from deploy.tasks.base.runner import Runner, sigmoid
from deploy.tasks.segmentation.result import Mask
from deploy.tasks.segmentation.tiling import segment_in_tiles


class SegmentationRunner(Runner[Mask]):
    task = "segmentation"
    _readout: SegmentationReadout
    threshold_for_all = None

    @classmethod
    def postprocessing(cls, card: Card) -> ArgMax | None:
        readout = card.readout
        assert isinstance(readout, SegmentationReadout)
        return ArgMax(readout.class_axis, readout.classes) if readout.values == "logits" else None

    def read_outputs(self, tensors: Tensors, placement: Placement) -> Mask:
        name = self._readout.tensors[0]
        if self._readout.values == "logits":
            tensors = {name: np.asarray(tensors[name].argmax(self._readout.class_axis))}
        return super().read_outputs(tensors, placement)

    def _predict(self, pictures: list[Decoded], threshold: float) -> list[Mask]:
        whole = super()._predict
        if not self.tile:
            return whole(pictures, threshold)
        masks = (
            segment_in_tiles(decode(p), self._steps, lambda x: whole([x], threshold)[0].mask)
            for p in pictures
        )
        return [Mask(mask, self.labels) for mask in masks]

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
        if radius := self._readout.opening:
            ys, xs = np.ogrid[-radius : radius + 1, -radius : radius + 1]
            disc = (ys**2 + xs**2 <= radius**2).astype(np.uint8)
            labels = cv2.morphologyEx(labels, cv2.MORPH_OPEN, disc)
        return Mask(placement.map_to_picture(labels), self.labels)


class Segmenter(TilingPredictor[Mask], runner=SegmentationRunner):
    """Gives each pixel's class. `threshold` matters only to a model with one output channel.

    With `tile`, a large picture is run in overlapping pieces, at its full resolution.
    """
