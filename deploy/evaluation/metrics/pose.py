"""COCO's keypoint AP, on the labelled boxes, so that no detector's misses count."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from deploy.errors import InputError
from deploy.evaluation.labels.coco import read_coco
from deploy.evaluation.metrics.base import Accuracy, Metric, mean_defined, required
from deploy.evaluation.metrics.coco import CocoScorer, check_sizes, entry
from deploy.support.wording import counted
from deploy.tasks.pose.result import Keypoints

# How far people disagree on each kind of joint, by COCO's measurement.
_SIGMAS = {
    "nose": 0.026, "eye": 0.025, "ear": 0.035, "shoulder": 0.079, "elbow": 0.072,
    "wrist": 0.062, "hip": 0.107, "knee": 0.087, "ankle": 0.089,
}  # fmt: skip
_COCO_JOINTS = ["nose", *(f"{side} {x}" for x in list(_SIGMAS)[1:] for side in ("left", "right"))]
_MEAN_SIGMA = float(np.mean([_SIGMAS[name.split()[-1]] for name in _COCO_JOINTS]))
_VISIBLE = 0.2  # PaddleDetection scores a person by the joints above this


def _sigma(joint: str) -> float:
    """Names come as left_eye, LEye, leftEye or eye_l."""
    words = re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", joint)
    return next((_SIGMAS[x] for x in map(str.lower, words) if x in _SIGMAS), _MEAN_SIGMA)


class KeypointMetric(Metric):
    def __init__(self, images: Path, annotations: Path | None, labels: list[str]) -> None:
        self._annotations = required(annotations, "COCO JSON with keypoints")
        self._ground_truth = ground_truth = read_coco(self._annotations, images)
        self.people = {
            picture: [box for box in boxes if any(box.keypoints[2::3]) and not box.is_crowd]
            for picture, boxes in ground_truth.boxes.items()
        }
        self.pictures = [picture for picture, people in self.people.items() if people]
        if not self.pictures:
            raise InputError(f"{annotations} holds no keypoints")
        check_sizes(ground_truth, self._annotations)
        self._scorer = CocoScorer(ground_truth)

    def joint_names(self, count: int) -> list[str]:
        """The file's, unless it only numbers them."""
        stated = self._ground_truth.joints
        if len(stated) == count and not all(map(str.isdecimal, stated)):
            return stated
        return _COCO_JOINTS if count == len(_COCO_JOINTS) else [f"joint {i}" for i in range(count)]

    def sigmas(self, count: int) -> list[float]:
        return list(map(_sigma, self.joint_names(count)))

    def answers(self, predictor: Any) -> Iterator[Keypoints]:
        return (self.answer(predictor, picture) for picture in self.pictures)

    def answer(self, predictor: Any, picture: Path) -> Keypoints:
        xywh = np.array([box.xywh for box in self.people[picture]])
        found: Keypoints = predictor.predict(
            picture, boxes=np.hstack([xywh[:, :2], xywh[:, :2] + xywh[:, 2:]])
        )
        for box in self.people[picture]:
            if len(box.keypoints) != 3 * found.xy.shape[1]:
                raise InputError(
                    f"{self._annotations} has {counted(len(box.keypoints) // 3, 'keypoint')} for "
                    f"an object in {picture.name}, but the model gives {found.xy.shape[1]}"
                )
        return found

    def total(self, results: Iterable[Keypoints]) -> Accuracy:
        found, joints = [], 0
        for image, (picture, result) in enumerate(zip(self.pictures, results, strict=True)):
            joints = result.xy.shape[1]
            for box, xy, heat in zip(
                self.people[picture], result.xy, result.confidence, strict=True
            ):
                near, size = xy.min(0), np.ptp(xy, axis=0)
                score = float(heat[heat > _VISIBLE].mean()) if heat.max() > _VISIBLE else 0.0
                keypoints = np.column_stack([xy, heat]).ravel().tolist()
                bounds = [*near.tolist(), *size.tolist()]
                person = entry(image, box.category, bounds, float(size.prod()))
                found.append(dict(person, score=score, keypoints=keypoints))
        expected = [
            entry(
                image, box.category, list(box.xywh), box.area, iscrowd=int(box.is_crowd),
                keypoints=box.keypoints or [0] * 3 * joints,
                num_keypoints=int(np.count_nonzero(box.keypoints[2::3])),
            )
            for image, picture in enumerate(self.pictures)
            for box in self._ground_truth.boxes[picture]
        ]  # fmt: skip
        sigmas = self.sigmas(joints)
        precision, by_picture = self._scorer.precision(
            self.pictures, expected, found, "keypoints", sigmas
        )
        figures = precision[..., 0], precision[0, ..., 0], precision[5, ..., 0]
        overall = dict(zip(("AP", "AP50", "AP75"), map(mean_defined, figures), strict=True))
        overall |= {
            "AP_medium": mean_defined(precision[..., 1]),
            "AP_large": mean_defined(precision[..., 2]),
        }
        by_class = self._scorer.by_class(precision)
        return Accuracy(overall, by_class, len(self.pictures), by_picture={"AP": by_picture})


METRIC = KeypointMetric
