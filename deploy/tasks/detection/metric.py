"""COCO AP."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from deploy.errors import InputError
from deploy.extras import require
from deploy.media.pictures import upright_size
from deploy.tasks.base.labelled import match_categories, plain_name
from deploy.tasks.base.metric import Accuracy, Metric, mean_defined, required
from deploy.tasks.detection.annotations.coco import read_coco
from deploy.tasks.detection.annotations.truth import BoxTruth
from deploy.tasks.detection.annotations.voc import read_voc
from deploy.tasks.detection.result import Detections

_COCO_KEYS = ("AP", "AP50", "AP75", "AP_small", "AP_medium", "AP_large")


def read_boxes(annotations: Path, images: Path) -> BoxTruth:
    is_voc = annotations.is_dir() or annotations.suffix.lower() == ".xml"
    return (read_voc if is_voc else read_coco)(annotations, images)


def _check_sizes(truth: BoxTruth, annotations: Path) -> None:
    for picture, stated in truth.sizes.items():
        if (size := upright_size(picture)) != stated:
            cause = "turned, as by its EXIF tag," if size == stated[::-1] else "resized or cropped"
            raise InputError(
                f"{picture} is {size[0]}×{size[1]}, but {annotations} labels it at "
                f"{stated[0]:g}×{stated[1]:g}. It was {cause} after labelling, so its boxes would "
                "not fit. Use the pictures as they were labelled, or convert the labels too."
            )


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
    def __init__(self, images: Path, annotations: Path | None, labels: list[str]) -> None:
        annotations = required(annotations, "COCO JSON, or a folder of Pascal VOC XML")
        self._coco = require("faster_coco_eval", "eval")
        self._truth = read_boxes(annotations, images)
        if not any(self._truth.boxes.values()):
            raise InputError(f"{annotations} holds no boxes")
        _check_sizes(self._truth, annotations)
        self._category_of = _categories_by_class(self._truth, labels)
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
        return self._coco.COCO(
            {
                "images": [{"id": image} for image in range(len(self.pictures))],
                "categories": [{"id": i} for i in range(len(self._truth.categories))],
                "annotations": [entry | {"id": number} for number, entry in enumerate(entries, 1)],
            }
        )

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
            name: {
                "AP": mean_defined(precision[:, :, i, 0]),
                "AP50": mean_defined(precision[0, :, i, 0]),
            }
            for i, name in enumerate(self._truth.categories)
        }
        return Accuracy(
            dict(zip(_COCO_KEYS, map(mean_defined, figures), strict=True)),
            by_class,
            len(self.pictures),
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
