"""Semantic segmentation: from the network's tensors to a class for each pixel of a picture."""

import threading
from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

import cv2
import numpy as np

from deploy.backend.model_file import ModelFile
from deploy.backend.runtime.pool import Pool
from deploy.backend.stages.base import Tensors
from deploy.backend.stages.graph import ADDED_OUTPUT, ArgMax
from deploy.card import Card
from deploy.card.readouts import SegmentationReadout
from deploy.card.selection import ClassName, Selection, Threshold
from deploy.errors import ConfigError
from deploy.geometry.placement import Placement
from deploy.media.pictures.decoding import Decoded, Picture, decode
from deploy.media.pictures.opencv import Reduced
from deploy.tasks.base.predictor import TilingPredictor
from deploy.tasks.base.runner import Runner, sigmoid
from deploy.tasks.segmentation.result import Mask
from deploy.tasks.segmentation.tiling import segment_in_tiles

_compiling = threading.Lock()


class SegmentationRunner(Runner[Mask]):
    """The fastest network gives only each pixel's best class, so confidences take another."""

    task = "segmentation"
    _readout: SegmentationReadout
    threshold_for_all = None
    _needs_picture = True
    _gives_confidence: bool  # in the same run
    _confidence_pools: list[Pool]  # at most one, which the copies of a runner share

    @property
    def _usual_threshold(self) -> float:
        return 0.0 if self._has_classes else 0.5

    @property
    def _has_classes(self) -> bool:
        """A score for each, and not one channel or finished labels."""
        return self._readout.values == "logits"

    def selection(
        self, threshold: Threshold | None = None, classes: Iterable[ClassName] | None = None
    ) -> Selection:
        if threshold is not None and self._readout.thresholds == "none":
            raise ConfigError(
                "this model's graph gives finished labels, and no scores for a threshold to cut. "
                "Leave it out, or export a model that gives scores."
            )
        return super().selection(threshold, classes)

    def _compile(self, file: ModelFile) -> None:
        if "_gives_confidence" not in vars(self):
            self._gives_confidence = self._has_classes and self.default_selection.floor > 0
            self._confidence_pools = []
        super()._compile(file)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_confidence_pools": []}

    @classmethod
    def postprocessing(cls, card: Card) -> ArgMax | None:
        readout = card.readout
        assert isinstance(readout, SegmentationReadout)
        return ArgMax(readout.class_axis, readout.classes) if readout.values == "logits" else None

    def postprocessing_in_use(self) -> ArgMax | None:
        plain = self.postprocessing(self.card)
        return plain and replace(plain, with_confidence=self._gives_confidence)

    def for_regions(self, min_area: int) -> "RegionRunner":
        runner = object.__new__(RegionRunner)
        vars(runner).update(vars(self._with_confidence()), min_area=min_area)
        return runner

    def _with_confidence(self) -> "SegmentationRunner":
        twin = copy(self)
        twin._gives_confidence = True
        if self._has_classes and not self._gives_confidence:
            with _compiling:
                twin._pool = next(iter(self._confidence_pools), None)
                self._confidence_pools[:] = [twin.pool()]
        return twin

    def _predict(self, pictures: list[Decoded], threshold: float) -> list[Mask]:
        if threshold and self._has_classes and not self._gives_confidence:
            return self._with_confidence()._predict(pictures, threshold)
        run = self._in_tiles if self.tile else super()._predict
        masks = run(pictures, threshold)
        if not self._gives_confidence and self._readout.thresholds != "none":
            for mask in masks:  # by a copy, since `tile` and `bits` may be changed meanwhile
                mask._find_confidence = partial(copy(self)._run_again, threshold)
        return masks

    def _run_again(self, threshold: float, picture: Callable[[], Picture]) -> Any:
        given = picture()
        decoded = given if isinstance(given, Reduced) else self.decode_for_network(given)
        return self._with_confidence()._predict([decoded], threshold)[0].confidence

    def _in_tiles(self, pictures: list[Decoded], threshold: float) -> list[Mask]:
        whole = super()._predict

        def maps(tile: Decoded) -> list[np.ndarray]:
            (result,) = whole([tile], threshold)
            return [result.mask, *([] if result.confidence is None else [result.confidence])]

        masks = []
        for picture in pictures:
            labels, *confidence = segment_in_tiles(decode(picture), self._steps, maps)
            masks.append(mask := Mask(labels, self.labels))
            if confidence:
                mask.confidence = confidence[0]
        return masks

    def read_outputs(self, tensors: Tensors, placement: Placement) -> Mask:
        if not self._has_classes:
            return super().read_outputs(tensors, placement)
        name, axis = self._readout.tensors[0], self._readout.class_axis
        decided = {name: np.asarray(tensors[name].argmax(axis))}
        if self._gives_confidence:
            decided[ADDED_OUTPUT] = _best_probability(tensors[name], axis)
        return super().read_outputs(decided, placement)

    def _read(self, tensors: Tensors, index: int, placement: Placement, threshold: float) -> Mask:
        labels, confidence = _map_of(tensors[self._readout.tensors[0]], index), None
        if self._has_classes and self._gives_confidence:
            confidence = _map_of(tensors[ADDED_OUTPUT], index).copy()
            labels = labels * (confidence >= threshold)
        elif self._readout.values not in ("logits", "labels"):
            scores = sigmoid(labels) if self._readout.values == "independent_logits" else labels
            labels = self._opened((scores > threshold).view(np.uint8))
            if self._gives_confidence:
                is_plain = labels | (self._readout.values == "anomaly_scores")
                confidence = np.where(is_plain, scores, 1 - scores)
        labels = labels if labels.dtype == np.uint8 else labels.astype(np.int32)
        mask = Mask(placement.map_to_picture(labels), self.labels)
        if confidence is not None:
            mask._find_confidence = partial(_on_picture, confidence, placement)
        return mask

    def _opened(self, marks: np.ndarray) -> np.ndarray:
        if not (radius := self._readout.opening):
            return marks
        ys, xs = np.ogrid[-radius : radius + 1, -radius : radius + 1]
        return cv2.morphologyEx(marks, cv2.MORPH_OPEN, (ys**2 + xs**2 <= radius**2).view(np.uint8))


class RegionRunner(SegmentationRunner):
    """For `--regions`: it stands where a detector would."""

    has_scores = gives_objects = has_boxes = True
    _needs_picture = False
    min_area: int

    def _results(self, pictures: list[Decoded], selection: Selection) -> list[Any]:
        # A tracker asks for fainter objects too, which would here change the pixels.
        own = replace(selection, threshold=self.default_selection.threshold)
        return super()._results(pictures, own)

    def _selected(self, result: Any, selection: Selection) -> Any:
        return super()._selected(result.regions(self.min_area), selection)


def _map_of(tensor: np.ndarray, index: int) -> np.ndarray:
    values = tensor[index]
    if values.ndim == 3:
        return values[0] if values.shape[0] == 1 else values[..., 0]
    return values


def _on_picture(confidence: np.ndarray, placement: Placement, _: object) -> np.ndarray:
    return placement.map_to_picture(confidence.astype(np.float32, copy=False))


def _best_probability(scores: np.ndarray, axis: int) -> np.ndarray:
    """As `ArgMax` gives it, for scores that another runtime computed."""
    best = scores.max(axis, keepdims=True)
    if scores.min() >= 0 and np.allclose(scores.sum(axis), 1, atol=1e-3):
        return best
    return 1 / np.exp(scores - best).sum(axis, keepdims=True)


class Segmenter(TilingPredictor[Mask], runner=SegmentationRunner):
    """Gives each pixel's best class. With a `threshold`, a pixel that is less sure is class 0.

    With `tile`, a large picture is run in overlapping pieces, at its full resolution.
    """
