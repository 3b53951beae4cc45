"""COCO AP."""

import logging
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from deploy.errors import InputError
from deploy.tasks.base.labelled import match_categories, plain_name
from deploy.tasks.base.metric import Accuracy, Metric, mean_defined, required
from deploy.tasks.base.result import names_of
from deploy.tasks.detection.annotations import KINDS, read_boxes
from deploy.tasks.detection.annotations.coco import checked_mask
from deploy.tasks.detection.annotations.scoring import Entry, Scorer, check_sizes, entry
from deploy.tasks.detection.annotations.truth import Box, BoxTruth
from deploy.tasks.detection.result import Detections

log = logging.getLogger(__name__)

_COCO_KEYS = ("AP", "AP50", "AP75", "AP_small", "AP_medium", "AP_large")


def _categories_by_class(truth: BoxTruth, labels: list[str]) -> dict[int, int]:
    places = list(range(len(truth.categories)))
    if len(places) != len(labels):
        # Labelling tools add a background, or a parent of all categories, that no box has.
        used = {box.category for boxes in truth.boxes.values() for box in boxes}
        known = set(map(plain_name, labels))
        places = [i for i in places if i in used or plain_name(truth.categories[i]) in known]
    classes = match_categories([truth.categories[i] for i in places], labels)
    return dict(zip(classes, places, strict=True))


class BoxMetric(Metric):
    """A model with masks gets their AP too, under the same names with `mask_` before them."""

    def __init__(self, images: Path, annotations: Path | None, labels: list[str]) -> None:
        self._annotations = required(annotations, KINDS)
        self._truth = read_boxes(self._annotations, images, labels)
        self._scorer = Scorer(self._truth)
        if not any(self._truth.boxes.values()):
            raise InputError(f"{annotations} holds no boxes")
        check_sizes(self._truth, self._annotations)
        self._category_of = _categories_by_class(self._truth, labels)
        self._class_of = {category: i for i, category in self._category_of.items()}
        self.pictures, self._labels = list(self._truth.boxes), labels

    def of_known_classes(self, found: Detections) -> Detections:
        """The annotations say nothing of the others."""
        return found[np.isin(found.class_id, list(self._category_of))]

    def truth(self, picture: Path) -> tuple[Detections, Detections]:
        """Its objects, and its crowds. They have no score."""
        boxes = self._truth.boxes[picture]
        xywh = np.array([box.xywh for box in boxes], np.float32).reshape(-1, 4)
        class_id = np.array([self._class_of[box.category] for box in boxes], np.int64)
        xyxy, scores = np.hstack([xywh[:, :2], xywh[:, :2] + xywh[:, 2:]]), xywh[:, 0] * np.nan
        both = Detections(xyxy, scores, class_id, names_of(self._labels, class_id))
        is_crowd = np.array([box.is_crowd for box in boxes], bool)
        return both[~is_crowd], both[is_crowd]

    def score(self, results: Iterable[Detections]) -> Accuracy:
        boxes: list[Entry] = []
        masks: list[Entry] = []
        has_masks = is_rotated = False
        for image, found in enumerate(results):
            found = self.of_known_classes(found)
            boxes += (own := list(self._entries(image, found)))
            has_masks, is_rotated = (
                (patches := found.patches) is not None,
                found.corners is not None,
            )
            masks += [
                dict(each, segmentation=patch.rle(), area=patch.area)
                for each, patch in zip(own, patches or [], strict=False)
            ]
        if is_rotated:
            log.warning("Rotated boxes are scored by the upright boxes round them.")
        accuracy = Accuracy({}, {name: {} for name in self._truth.categories}, len(self.pictures))
        self._add(accuracy, "", "bbox", self._expected(), boxes)
        if has_masks and (outlined := self._expected_masks()):
            self._add(accuracy, "mask_", "segm", outlined, masks)
        return accuracy

    def _entries(self, image: int, found: Detections) -> Iterator[Entry]:
        for (x1, y1, x2, y2), score, class_id in zip(
            found.xyxy.tolist(), found.confidence.tolist(), found.class_id.tolist(), strict=True
        ):
            box = [x1, y1, x2 - x1, y2 - y1]
            yield entry(image, self._category_of[class_id], box, box[2] * box[3], score=score)

    def _labelled(self) -> list[tuple[int, Box]]:
        return [(i, box) for i, path in enumerate(self.pictures) for box in self._truth.boxes[path]]

    def _expected(self) -> list[Entry]:
        return [
            entry(image, box.category, list(box.xywh), box.area, iscrowd=int(box.is_crowd))
            for image, box in self._labelled()
        ]

    def _expected_masks(self) -> list[Entry]:
        labelled = self._labelled()
        if lacking := sum(not box.segmentation for _, box in labelled):
            log.warning(
                "%d of %d objects in %s have no mask, so only boxes are scored.",
                lacking,
                len(labelled),
                self._annotations,
            )
            return []
        outlines = (checked_mask(box.segmentation, self.pictures[i]) for i, box in labelled)
        return [dict(x, segmentation=y) for x, y in zip(self._expected(), outlines, strict=True)]

    def _add(
        self, accuracy: Accuracy, prefix: str, kind: str, expected: list[Entry], found: list[Entry]
    ) -> None:
        precision = self._scorer.precision(self.pictures, expected, found, kind)
        figures = [
            precision[..., 0],
            precision[0, ..., 0],
            precision[5, ..., 0],
            *np.moveaxis(precision, -1, 0)[1:],
        ]
        for name, values in zip(_COCO_KEYS, figures, strict=True):
            accuracy.overall[prefix + name] = mean_defined(values)
        for name, own in self._scorer.by_class(precision, prefix).items():
            accuracy.by_class[name] |= own
