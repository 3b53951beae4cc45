"""COCO's keypoint AP, on the labelled boxes, so that no detector's misses count."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from deploy.errors import InputError
from deploy.evaluation.labels.coco import read_coco
from deploy.evaluation.metrics import keypoints
from deploy.evaluation.metrics.base import Accuracy, Metric, required
from deploy.evaluation.metrics.coco import check_sizes
from deploy.support.extras import require
from deploy.tasks.pose.result import Keypoints

_VISIBLE = 0.2  # PaddleDetection scores a person by the joints above this


class KeypointMetric(Metric):
    def __init__(self, images: Path, annotations: Path | None, labels: list[str]) -> None:
        self._annotations = required(annotations, "COCO JSON with keypoints")
        self._ground_truth = ground_truth = read_coco(self._annotations, images)
        self.people = {
            picture: [box for box in boxes if box.has_keypoints and not box.is_crowd]
            for picture, boxes in ground_truth.boxes.items()
        }
        self.pictures = [picture for picture, people in self.people.items() if people]
        if not self.pictures:
            raise InputError(f"{annotations} holds no keypoints")
        check_sizes(ground_truth, self._annotations)
        require("faster_coco_eval", "eval")  # before any picture is run

    def joint_names(self, count: int) -> list[str]:
        return keypoints.joint_names(self._ground_truth, count)

    def sigmas(self, count: int) -> list[float]:
        return keypoints.sigmas(self._ground_truth, count)

    def answers(self, predictor: Any) -> Iterator[Keypoints]:
        return (self.answer(predictor, picture) for picture in self.pictures)

    def answer(self, predictor: Any, picture: Path) -> Keypoints:
        xywh = np.array([box.xywh for box in self.people[picture]])
        found: Keypoints = predictor.predict(
            picture, boxes=np.hstack([xywh[:, :2], xywh[:, :2] + xywh[:, 2:]])
        )
        if picture == self.pictures[0]:
            keypoints.check_count(self._ground_truth, self._annotations, found.xy.shape[1])
        return found

    def total(self, results: Iterable[Keypoints]) -> Accuracy:
        found, joints = [], 0
        for image, (picture, result) in enumerate(zip(self.pictures, results, strict=True)):
            joints = result.xy.shape[1]
            for box, xy, heat in zip(
                self.people[picture], result.xy, result.confidence, strict=True
            ):
                score = float(heat[heat > _VISIBLE].mean()) if heat.max() > _VISIBLE else 0.0
                rows = np.column_stack([xy, heat])
                found.append(keypoints.skeleton(image, box.category, rows, score))
        return keypoints.keypoint_accuracy(self._ground_truth, self.pictures, found, joints)


METRIC = KeypointMetric
