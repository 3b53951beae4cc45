"""COCO's average precision, for boxes, rotated boxes, instance masks and keypoints."""

import logging
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from deploy.card import Card
from deploy.card.readouts import DetectionReadout
from deploy.errors import InputError
from deploy.evaluation.labels.boxes import FORMATS, read_boxes
from deploy.evaluation.labels.coco import checked_mask
from deploy.evaluation.labels.ground_truth import GroundTruth, LabelledBox
from deploy.evaluation.labels.matching import match_categories, plain_name
from deploy.evaluation.metrics import keypoints
from deploy.evaluation.metrics.base import Accuracy, Metric, mean_defined, required
from deploy.evaluation.metrics.coco import CocoEntry, CocoScorer, check_sizes, entry
from deploy.geometry import polygons
from deploy.support.wording import counted
from deploy.tasks.base.result import names_of
from deploy.tasks.detection.result import Detections

log = logging.getLogger(__name__)

_COCO_KEYS = ("AP", "AP50", "AP75", "AP_small", "AP_medium", "AP_large")


def _as_rotated(upright: CocoEntry, corners: np.ndarray) -> CocoEntry:
    return dict(upright, corners=corners.tolist(), area=float(polygons.area(corners)))


def _upright(box: LabelledBox) -> np.ndarray:
    x, y, width, height = box.xywh
    return polygons.upright(np.array([x, y, x + width, y + height]))


def _categories_by_class(ground_truth: GroundTruth, labels: list[str]) -> dict[int, int]:
    places = list(range(len(ground_truth.categories)))
    if len(places) != len(labels):
        # Labelling tools add a background, or a parent of all categories, that no box has.
        used = {box.category for boxes in ground_truth.boxes.values() for box in boxes}
        known = set(map(plain_name, labels))
        places = [i for i in places if i in used or plain_name(ground_truth.categories[i]) in known]
    classes = match_categories(
        [ground_truth.categories[i] for i in places], labels, ground_truth.is_ordered
    )
    return dict(zip(classes, places, strict=True))


class BoxMetric(Metric):
    """Masks and keypoints get their AP too, with `mask_` or `keypoint_` before each name."""

    def __init__(
        self, images: Path, annotations: Path | None, labels: list[str], has_keypoints: bool = False
    ) -> None:
        self._annotations = required(annotations, FORMATS)
        self._ground_truth = read_boxes(self._annotations, images, labels, has_keypoints)
        self._scorer = CocoScorer(self._ground_truth)
        if not any(self._ground_truth.boxes.values()):
            raise InputError(f"{annotations} holds no boxes")
        check_sizes(self._ground_truth, self._annotations)
        self._category_of = _categories_by_class(self._ground_truth, labels)
        self._class_of = {category: i for i, category in self._category_of.items()}
        self.pictures, self._labels = list(self._ground_truth.boxes), labels
        self._has_outlines = any(box.segmentation for _, box in self._labelled())
        self._warned: set[str] = set()

    @classmethod
    def for_model(
        cls, card: Card, images: Path, annotations: Path | None, labels: list[str]
    ) -> Metric:
        assert isinstance(card.readout, DetectionReadout)
        extras = card.readout.extras
        return cls(images, annotations, labels, bool(extras and "keypoints" in extras.values))

    def is_rotated(self, found: Detections) -> bool:
        """Whether it is scored by rotated IoU, for which the labels too must have an angle."""
        if found.corners is not None and not self._has_outlines:
            self._warn_once(
                f"{self._annotations} has only upright boxes, so the model's rotated boxes are "
                "scored by the upright boxes round them, and their angles are not judged. For "
                "rotated IoU, give DOTA text, YOLO-OBB text, or polygons in COCO or LabelMe JSON."
            )
        return found.corners is not None and self._has_outlines

    def _warn_once(self, words: str) -> None:
        """Once, though quantising scores many times."""
        if words not in self._warned:
            self._warned.add(words)
            log.warning("%s", words)

    def _corners(self, box: LabelledBox, picture: Path) -> np.ndarray:
        if box.segmentation:
            points = self._scorer.points_of(checked_mask(box.segmentation, picture))
            if len(points):
                return polygons.enclosing(points)
        return _upright(box)

    def of_known_classes(self, found: Detections) -> Detections:
        """The annotations say nothing of the others."""
        return found[np.isin(found.class_id, list(self._category_of))]

    def ground_truth(self, picture: Path, is_rotated: bool) -> tuple[Detections, Detections]:
        """Its objects, and its crowds. They have no score."""
        boxes = self._ground_truth.boxes[picture]
        xywh = np.array([box.xywh for box in boxes], np.float32).reshape(-1, 4)
        class_id = np.array([self._class_of[box.category] for box in boxes], np.int64)
        xyxy, scores = np.hstack([xywh[:, :2], xywh[:, :2] + xywh[:, 2:]]), xywh[:, 0] * np.nan
        corners = None
        if is_rotated:
            corners = np.array([self._corners(x, picture) for x in boxes], "f").reshape(-1, 4, 2)
        both = Detections(xyxy, scores, class_id, names_of(self._labels, class_id), corners=corners)
        is_crowd = np.array([box.is_crowd for box in boxes], bool)
        return both[~is_crowd], both[is_crowd]

    def total(self, results: Iterable[Detections]) -> Accuracy:
        boxes: list[CocoEntry] = []
        masks: list[CocoEntry] = []
        skeletons: list[CocoEntry] = []
        has_masks, is_rotated, joints = False, False, 0
        for image, found in enumerate(results):
            found = self.of_known_classes(found)
            has_masks, is_rotated = (patches := found.patches) is not None, self.is_rotated(found)
            own = list(self._entries(image, found))
            boxes += map(_as_rotated, own, found.outline) if is_rotated else own
            masks += [
                dict(each, segmentation=patch.rle(), area=patch.area)
                for each, patch in zip(own, patches or [], strict=False)
            ]
            if found.keypoints is not None:
                joints = found.keypoints.shape[1]
                skeletons += [
                    keypoints.skeleton(image, each["category_id"], rows, each["score"])
                    for each, rows in zip(own, found.keypoints, strict=True)
                ]
        accuracy = Accuracy(
            {}, {name: {} for name in self._ground_truth.categories}, len(self.pictures)
        )
        expected = self._expected()
        if is_rotated:
            corners = (self._corners(box, self.pictures[i]) for i, box in self._labelled())
            expected = list(map(_as_rotated, expected, corners))
        self._add(accuracy, "", "rotated" if is_rotated else "bbox", expected, boxes)
        if has_masks and (outlined := self._expected_masks()):
            self._add(accuracy, "mask_", "segm", outlined, masks)
        if joints:
            self._add_keypoints(accuracy, skeletons, joints)
        return accuracy

    def _add_keypoints(self, accuracy: Accuracy, found: list[CocoEntry], joints: int) -> None:
        if not any(box.has_keypoints for _, box in self._labelled()):
            words = f"The objects in {self._annotations} have no keypoints"
            return self._warn_once(f"{words}, so only boxes are scored.")
        keypoints.check_count(self._ground_truth, self._annotations, joints)
        own = keypoints.keypoint_accuracy(
            self._ground_truth, self.pictures, found, joints, "keypoint_"
        )
        accuracy.overall |= own.overall
        accuracy.by_picture |= own.by_picture
        for name, figures in own.by_class.items():
            accuracy.by_class[name] |= figures

    def _entries(self, image: int, found: Detections) -> Iterator[CocoEntry]:
        for (x1, y1, x2, y2), score, class_id in zip(
            found.xyxy.tolist(), found.confidence.tolist(), found.class_id.tolist(), strict=True
        ):
            box = [x1, y1, x2 - x1, y2 - y1]
            yield entry(image, self._category_of[class_id], box, box[2] * box[3], score=score)

    def _labelled(self) -> list[tuple[int, LabelledBox]]:
        return [
            (i, box)
            for i, path in enumerate(self.pictures)
            for box in self._ground_truth.boxes[path]
        ]

    def _expected(self) -> list[CocoEntry]:
        return [
            entry(image, box.category, list(box.xywh), box.area, iscrowd=int(box.is_crowd))
            for image, box in self._labelled()
        ]

    def _expected_masks(self) -> list[CocoEntry]:
        """An object without one is neither a hit nor a miss, and nor is a mask inside its box."""
        labelled = self._labelled()
        if not self._has_outlines:
            self._warn_once(
                f"The objects in {self._annotations} have no masks, so only boxes are scored."
            )
            return []
        if lacking := sum(not box.segmentation for _, box in labelled):
            self._warn_once(
                f"The masks' AP leaves out {counted(lacking, 'object')} of {len(labelled)}, for "
                f"which {self._annotations} has no mask."
            )
        return [
            dict(each, segmentation=checked_mask(box.segmentation, self.pictures[image]))
            if box.segmentation
            else dict(each, segmentation=[_upright(box).tolist()], iscrowd=1)
            for each, (image, box) in zip(self._expected(), labelled, strict=True)
        ]

    def _add(
        self,
        accuracy: Accuracy,
        prefix: str,
        kind: str,
        expected: list[CocoEntry],
        found: list[CocoEntry],
    ) -> None:
        precision, by_picture = self._scorer.precision(self.pictures, expected, found, kind)
        accuracy.by_picture[f"{prefix}AP"] = by_picture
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


METRIC = BoxMetric
