"""YOLO's text labels: a file for each picture, and a line for each object."""

import logging
from functools import partial
from pathlib import Path

import numpy as np

from deploy.converter.configs.labels import read_labels
from deploy.errors import InputError
from deploy.evaluation.labels.ground_truth import GroundTruth, LabelledBox, outlined, read_lines
from deploy.evaluation.labels.matching import file_for
from deploy.media.pictures.decoding import upright_size
from deploy.media.sources import pictures_in
from deploy.support.wording import counted

log = logging.getLogger(__name__)

_NAMES = "classes.txt"
_OVERHANG = 0.5  # of the picture, by which a label may lie outside it
_NOT_SHARES = "the numbers must be shares of the picture, from 0 to 1, and not pixels"


def read_yolo(
    folder: Path, files: dict[str, Path], images: Path, labels: list[str], has_keypoints: bool
) -> GroundTruth:
    """Without a list of names beside them, the numbers are the model's own.

    Nothing in a line tells a box with keypoints from a polygon, so the caller must.
    """
    listed = next((x for x in (folder / _NAMES, folder.parent / _NAMES) if x.is_file()), None)
    ground_truth = GroundTruth(read_labels(listed) if listed else labels)
    own = {picture: file_for(picture, images, files) for picture in pictures_in(images)}
    if not any(own.values()):
        raise InputError(f"no picture in {images} has a YOLO .txt file of the same name")
    if bare := sum(file is None for file in own.values()):
        log.warning(
            "There is no .txt file for %s of %d, which means no objects there.",
            counted(bare, "picture"),
            len(own),
        )
    for picture, file in own.items():
        ground_truth.boxes[picture] = []
        if file:
            known = upright_size(picture), len(ground_truth.categories), has_keypoints
            ground_truth.boxes[picture] = read_lines(file, partial(_box, *known))
    return ground_truth


def _box(
    size: tuple[int, int], categories: int, has_keypoints: bool, words: list[str]
) -> LabelledBox:
    if any("," in word for word in words):
        raise ValueError("it has commas. Use spaces between numbers, and points within them.")
    category, *shares = map(float, words)
    shares, joints = (shares[:4], shares[4:]) if has_keypoints else (shares, [])
    if len(shares) < 4 or len(shares) % 2:
        raise ValueError("give a class, and then x, y, width and height, or a polygon's points")
    if category not in range(categories):
        known = counted(categories, "class", "classes")
        raise ValueError(f"the class is {words[0]}, but the labels have {known}, counted from 0")
    if not all(-_OVERHANG <= share <= 1 + _OVERHANG for share in shares):
        raise ValueError(_NOT_SHARES)
    points = np.reshape(shares, (-1, 2)) * size
    if len(points) > 2:
        return outlined(int(category), points)
    sides = abs(points[1])
    corner = points[0] - sides / 2
    xywh = (*corner.tolist(), *sides.tolist())
    keypoints = _keypoints(joints, size)
    return LabelledBox(int(category), xywh, float(sides.prod()), False, keypoints=keypoints)


def _keypoints(values: list[float], size: tuple[int, int]) -> list[float]:
    """As COCO has them. Without a visibility, a point at 0, 0 or below is not labelled."""
    if len(values) % 3 == 0 and set(values[2::3]) <= {0, 1, 2}:
        rows = np.reshape(values, (-1, 3))
    elif len(values) % 2 == 0:
        points = np.reshape(values, (-1, 2))
        rows = np.column_stack([points, 2 * (points.any(1) & (points >= 0).all(1))])
    else:
        raise ValueError("after the box, give x, y and a visibility of 0, 1 or 2 for each keypoint")
    if not (abs(rows[rows[:, 2] != 0, :2] - 0.5) <= 0.5 + _OVERHANG).all():
        raise ValueError(_NOT_SHARES)
    return (rows * (*size, 1)).ravel().tolist()
