"""Labelled boxes, whichever format they came in, and what the formats' readers share."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

import cv2
import numpy as np

from deploy.errors import InputError
from deploy.evaluation.labels.matching import plain_name
from deploy.support.files import read_text

T = TypeVar("T")


@dataclass(frozen=True)
class LabelledBox:
    category: int  # a place in the list of categories
    xywh: tuple[float, float, float, float]
    area: float
    is_crowd: bool  # neither a hit nor a miss
    segmentation: Any = None  # in either of COCO's forms
    keypoints: list[float] = field(default_factory=list)  # x, y and visibility for each

    @property
    def has_keypoints(self) -> bool:
        return any(self.keypoints[2::3])


@dataclass
class GroundTruth:
    categories: list[str]
    boxes: dict[Path, list[LabelledBox]] = field(default_factory=dict)
    # Width and height at the time of labelling, where the file states them.
    sizes: dict[Path, tuple[float, float]] = field(default_factory=dict)
    is_ordered: bool = True  # the files give the categories an order
    joints: list[str] = field(default_factory=list)  # their names, where the file states them


def outlined(category: int, points: np.ndarray, is_crowd: bool = False) -> LabelledBox:
    (x, y), (width, height) = points.min(0).tolist(), np.ptp(points, axis=0).tolist()
    area = cv2.contourArea(points.astype(np.float32))
    return LabelledBox(category, (x, y, width, height), area, is_crowd, [points.ravel().tolist()])


def read_lines(file: Path, read: Callable[[list[str]], T]) -> list[T]:
    """Of a text file with an object on each line. `read` takes a line's words."""
    found = []
    for number, line in enumerate(read_text(file).splitlines(), 1):
        try:
            found += [read(line.split())] if line.strip() else []
        except ValueError as error:
            raise InputError(f"{file}, line {number}: {error}") from error
    return found


def by_names(
    objects: dict[Path, list[tuple[str, LabelledBox]]],
    sizes: dict[Path, tuple[float, float] | None],
) -> GroundTruth:
    """Names are typed anew for each box, so "Cat" and "cat" are one category."""
    spellings = {plain_name(name): name for found in objects.values() for name, _ in found}
    places = {name: place for place, name in enumerate(sorted(spellings))}
    boxes = {
        picture: [replace(box, category=places[plain_name(name)]) for name, box in found]
        for picture, found in objects.items()
    }
    stated = {picture: size for picture, size in sizes.items() if size}
    return GroundTruth([spellings[name] for name in places], boxes, stated, is_ordered=False)


def stated_size(width: object, height: object) -> tuple[float, float] | None:
    """Tools that do not know it write nothing, or 0."""
    try:
        size = float(str(width)), float(str(height))
    except ValueError:
        return None
    return size if all(side > 0 for side in size) else None
