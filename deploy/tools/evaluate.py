"""Accuracy against labels: COCO AP, top-1 and top-5, or mIoU."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from deploy.errors import ConfigError, InputError
from deploy.extras import require
from deploy.results import Classes, Detections, Mask, names_of
from deploy.runtime.predictor import Predictor
from deploy.tools import annotations as truth
from deploy.tools.progress import progress

_IGNORED_PIXEL = 255
_COCO_KEYS = ("AP", "AP50", "AP75", "AP_small", "AP_medium", "AP_large")


@dataclass
class Accuracy:
    """Figures from 0 to 1. The first is the headline; None means that no label bears on one."""

    overall: dict[str, float | None]
    by_class: dict[str, dict[str, float | None]]
    pictures: int

    @property
    def headline(self) -> tuple[str, float]:
        name, value = next(iter(self.overall.items()))
        return name, value or 0.0


class Exam:
    """Labelled pictures, and how a model's results on them are scored."""

    pictures: list[Path]

    def score(self, results: Iterable[Any]) -> Accuracy:
        raise NotImplementedError


def exam_for(predictor: Predictor[Any], images: Path, annotations: Path | None) -> Exam:
    readout = predictor.card.readout
    labels = predictor.labels or names_of([], np.arange((readout and readout.classes) or 0))
    if predictor.task == "classification":
        return _ClassExam(annotations or images, labels)
    if predictor.task == "embedding":
        raise ConfigError("an embedding model has no accuracy to measure against labels")
    if annotations is None:
        raise ConfigError(
            "give --annotations: COCO JSON, or a folder of Pascal VOC XML or of masks"
        )
    if not annotations.exists():
        raise InputError(f"{annotations} does not exist")
    return (_BoxExam if predictor.task == "detection" else _MaskExam)(images, annotations, labels)


def evaluate(predictor: Predictor[Any], exam: Exam) -> Accuracy:
    return exam.score(
        progress(every_answer(predictor, exam.pictures), len(exam.pictures), "Evaluating")
    )


def every_answer(predictor: Predictor[Any], pictures: list[Path]) -> Iterator[Any]:
    """Results with even the faintest boxes, which AP counts."""
    return predictor.stream(pictures, threshold=0 if predictor.task == "detection" else None)


def _mean(values: Any) -> float | None:
    """Of the entries that are defined: COCO marks the others with −1."""
    defined = np.asarray(values, float)
    defined = defined[defined >= 0]
    return float(defined.mean()) if defined.size else None


class _BoxExam(Exam):
    def __init__(self, images: Path, annotations: Path, labels: list[str]) -> None:
        self._coco = require("faster_coco_eval", "eval")
        self._truth = truth.read_boxes(annotations, images)
        if not any(self._truth.boxes.values()):
            raise InputError(f"{annotations} holds no boxes")
        classes = truth.match_categories(self._truth.categories, labels)
        self._category_of = {class_id: category for category, class_id in enumerate(classes)}
        self.pictures = list(self._truth.boxes)

    def _found(self, results: Iterable[Detections]) -> Iterator[dict[str, Any]]:
        for image, found in enumerate(results):
            for (x1, y1, x2, y2), score, class_id in zip(
                found.xyxy.tolist(), found.confidence.tolist(), found.class_id.tolist(), strict=True
            ):
                if class_id in self._category_of:
                    box = [x1, y1, x2 - x1, y2 - y1]
                    yield _entry(
                        image, self._category_of[class_id], box, box[2] * box[3], score=score
                    )

    def _dataset(self, entries: Iterable[dict[str, Any]]) -> Any:
        return self._coco.COCO({
            "images": [{"id": image} for image in range(len(self.pictures))],
            "categories": [{"id": i} for i in range(len(self._truth.categories))],
            "annotations": [entry | {"id": number} for number, entry in enumerate(entries, 1)],
        })  # fmt: skip

    def score(self, results: Iterable[Detections]) -> Accuracy:
        expected = (
            _entry(image, box.category, list(box.xywh), box.area, iscrowd=int(box.is_crowd))
            for image, picture in enumerate(self.pictures)
            for box in self._truth.boxes[picture]
        )
        run = self._coco.COCOeval_faster(
            self._dataset(expected), self._dataset(self._found(results)), "bbox"
        )
        run.evaluate()
        run.accumulate()
        precision = run.eval["precision"][..., -1]  # [IoU, recall, category, size], 100 boxes
        figures = [
            precision[..., 0],
            precision[0, ..., 0],
            precision[5, ..., 0],
            *np.moveaxis(precision, -1, 0)[1:],
        ]
        by_class = {
            name: {"AP": _mean(precision[:, :, i, 0]), "AP50": _mean(precision[0, :, i, 0])}
            for i, name in enumerate(self._truth.categories)
        }
        return Accuracy(
            dict(zip(_COCO_KEYS, map(_mean, figures), strict=True)), by_class, len(self.pictures)
        )


def _entry(
    image: int, category: int, box: list[float], area: float, **more: float
) -> dict[str, Any]:
    return {
        "image_id": image,
        "category_id": category,
        "bbox": box,
        "area": area,
        "iscrowd": 0,
        **more,
    }


class _ClassExam(Exam):
    def __init__(self, images: Path, labels: list[str]) -> None:
        self._names = truth.read_class_folders(images)
        # Shorter numbers first, so that folders named 2 and 10 keep their order.
        folders = sorted(set(self._names.values()), key=lambda n: (len(n) * n.isdecimal(), n))
        self._class_of = dict(zip(folders, truth.match_categories(folders, labels), strict=True))
        self.pictures = list(self._names)

    def score(self, results: Iterable[Classes]) -> Accuracy:
        names = np.array([self._names[picture] for picture in self.pictures])
        hits = np.array([
            [self._class_of[name] in result.class_id[:k] for k in (1, 5)]
            for name, result in zip(names, results, strict=True)
        ])  # fmt: skip

        def figures(rows: Any) -> dict[str, float | None]:
            return {"top1": _mean(hits[rows, 0]), "top5": _mean(hits[rows, 1])}

        return Accuracy(
            figures(slice(None)), {n: figures(names == n) for n in self._class_of}, len(names)
        )


class _MaskExam(Exam):
    def __init__(self, images: Path, annotations: Path, labels: list[str]) -> None:
        self._masks, self._labels = truth.find_masks(annotations, images), labels
        self.pictures = list(self._masks)

    def score(self, results: Iterable[Mask]) -> Accuracy:
        count = len(self._labels) or _IGNORED_PIXEL
        confusion, has_foreground = np.zeros(count * count, np.int64), False
        for picture, result in zip(self.pictures, results, strict=True):
            path = self._masks[picture]
            expected = truth.read_mask(path)
            if expected.shape != result.mask.shape:
                raise InputError(
                    f"{path} is {expected.shape}, but its picture is {result.mask.shape}"
                )
            known = (expected != _IGNORED_PIXEL) | (count > _IGNORED_PIXEL)
            if (largest := expected[known].max(initial=0)) >= count:
                raise InputError(f"{path} holds class {largest}, but the model has {count} classes")
            has_foreground |= largest > 0
            confusion += np.bincount(
                expected[known] * count + result.mask[known], minlength=count**2
            )
        if not has_foreground:
            raise InputError(
                "the masks hold only 0 and 255, and 255 means unlabelled. Use class ids: 0, 1, …"
            )

        table = confusion.reshape(count, count)
        hits, union = table.diagonal(), table.sum(0) + table.sum(1) - table.diagonal()
        iou = np.where(union > 0, hits / np.maximum(union, 1), -1)
        names = names_of(self._labels, np.arange(count))
        by_class = {
            name: {"IoU": _mean(value)}
            for name, value in zip(names, iou, strict=True)
            if value >= 0
        }
        overall = {"mIoU": _mean(iou), "pixel_accuracy": float(hits.sum() / table.sum())}
        return Accuracy(overall, by_class, len(self.pictures))
