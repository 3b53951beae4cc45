"""YOLO's text labels: a file for each picture, and a line for each object."""

import logging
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


def read_yolo(folder: Path, files: dict[str, Path], images: Path, labels: list[str]) -> GroundTruth:
    """Without a list of names beside them, the numbers are the model's own."""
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
        ground_truth.boxes[picture] = (
            _read(file, upright_size(picture), ground_truth.categories) if file else []
        )
    return ground_truth


def _read(file: Path, size: tuple[int, int], categories: list[str]) -> list[LabelledBox]:
    return read_lines(file, lambda words: _box(words, size, len(categories)))


def _box(words: list[str], size: tuple[int, int], categories: int) -> LabelledBox:
    if any("," in word for word in words):
        raise ValueError("it has commas. Use spaces between numbers, and points within them.")
    category, *shares = map(float, words)
    if len(shares) < 4 or len(shares) % 2:
        raise ValueError("give a class, and then x, y, width and height, or a polygon's points")
    if category not in range(categories):
        known = counted(categories, "class", "classes")
        raise ValueError(f"the class is {words[0]}, but the labels have {known}, counted from 0")
    if not all(-_OVERHANG <= share <= 1 + _OVERHANG for share in shares):
        raise ValueError("the numbers must be shares of the picture, from 0 to 1, and not pixels")
    points = np.reshape(shares, (-1, 2)) * size
    if len(points) > 2:
        return outlined(int(category), points)
    sides = abs(points[1])
    corner = points[0] - sides / 2
    return LabelledBox(
        int(category), (*corner.tolist(), *sides.tolist()), float(sides.prod()), False
    )
