"""COCO's keypoint AP, for pose estimators and for detectors that give keypoints."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from deploy.errors import InputError
from deploy.evaluation.labels.ground_truth import GroundTruth
from deploy.evaluation.metrics.base import Accuracy, mean_defined
from deploy.evaluation.metrics.coco import CocoEntry, CocoScorer, entry
from deploy.support.wording import counted

# How far people disagree on each kind of joint, by COCO's measurement.
_SIGMAS = {
    "nose": 0.026, "eye": 0.025, "ear": 0.035, "shoulder": 0.079, "elbow": 0.072,
    "wrist": 0.062, "hip": 0.107, "knee": 0.087, "ankle": 0.089,
}  # fmt: skip
_COCO_JOINTS = ["nose", *(f"{side} {x}" for x in list(_SIGMAS)[1:] for side in ("left", "right"))]
_MEAN_SIGMA = float(np.mean([_SIGMAS[name.split()[-1]] for name in _COCO_JOINTS]))


def _sigma(joint: str) -> float:
    """Names come as left_eye, LEye, leftEye or eye_l."""
    words = re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", joint)
    return next((_SIGMAS[x] for x in map(str.lower, words) if x in _SIGMAS), _MEAN_SIGMA)


def joint_names(ground_truth: GroundTruth, count: int) -> list[str]:
    """The file's, unless it only numbers them."""
    stated = ground_truth.joints
    if len(stated) == count and not all(map(str.isdecimal, stated)):
        return stated
    return _COCO_JOINTS if count == len(_COCO_JOINTS) else [f"joint {i}" for i in range(count)]


def sigmas(ground_truth: GroundTruth, count: int) -> list[float]:
    return list(map(_sigma, joint_names(ground_truth, count)))


def check_count(ground_truth: GroundTruth, annotations: Path, joints: int) -> None:
    for picture, boxes in ground_truth.boxes.items():
        for box in boxes:
            if box.has_keypoints and len(box.keypoints) != 3 * joints:
                raise InputError(
                    f"{annotations} has {counted(len(box.keypoints) // 3, 'keypoint')} for an "
                    f"object in {picture.name}, but the model gives {joints}"
                )


def skeleton(image: int, category: int, joints: np.ndarray, score: float) -> CocoEntry:
    """`joints` are rows of x, y and confidence."""
    near, size = joints[:, :2].min(0), np.ptp(joints[:, :2], axis=0)
    bounds, keypoints = [*near.tolist(), *size.tolist()], joints.ravel().tolist()
    return entry(image, category, bounds, float(size.prod()), score=score, keypoints=keypoints)


def keypoint_accuracy(
    ground_truth: GroundTruth,
    pictures: Sequence[Path],
    found: list[CocoEntry],
    joints: int,
    prefix: str = "",
) -> Accuracy:
    expected = [
        entry(
            image, box.category, list(box.xywh), box.area, iscrowd=int(box.is_crowd),
            keypoints=box.keypoints if box.has_keypoints else [0] * 3 * joints,
            num_keypoints=int(np.count_nonzero(box.keypoints[2::3])),
        )
        for image, picture in enumerate(pictures)
        for box in ground_truth.boxes[picture]
    ]  # fmt: skip
    scorer = CocoScorer(ground_truth)
    precision, by_picture = scorer.precision(
        pictures, expected, found, "keypoints", sigmas(ground_truth, joints)
    )
    figures = {
        "AP": precision[..., 0],
        "AP50": precision[0, ..., 0],
        "AP75": precision[5, ..., 0],
        "AP_medium": precision[..., 1],
        "AP_large": precision[..., 2],
    }
    overall = {prefix + name: mean_defined(values) for name, values in figures.items()}
    by_class = scorer.by_class(precision, prefix)
    return Accuracy(overall, by_class, len(pictures), by_picture={f"{prefix}AP": by_picture})
