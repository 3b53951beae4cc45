"""Labelled boxes, whichever file they came from."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from deploy.tasks.base.labelled import plain_name


@dataclass(frozen=True)
class Box:
    category: int  # a place in the list of categories
    xywh: tuple[float, float, float, float]
    area: float
    is_crowd: bool  # neither a hit nor a miss
    segmentation: Any = None  # in either of COCO's forms
    keypoints: list[float] = field(default_factory=list)  # x, y and visibility for each


@dataclass
class BoxTruth:
    categories: list[str]
    boxes: dict[Path, list[Box]] = field(default_factory=dict)
    # Width and height at the time of labelling, where the file states them.
    sizes: dict[Path, tuple[float, float]] = field(default_factory=dict)


def by_names(
    objects: dict[Path, list[tuple[str, Box]]], sizes: dict[Path, tuple[float, float] | None]
) -> BoxTruth:
    """Names are typed anew for each box, so "Cat" and "cat" are one category."""
    spellings = {plain_name(name): name for found in objects.values() for name, _ in found}
    places = {name: place for place, name in enumerate(sorted(spellings))}
    boxes = {
        picture: [replace(box, category=places[plain_name(name)]) for name, box in found]
        for picture, found in objects.items()
    }
    stated = {picture: size for picture, size in sizes.items() if size}
    return BoxTruth([spellings[name] for name in places], boxes, stated)


def stated_size(width: object, height: object) -> tuple[float, float] | None:
    """Tools that do not know it write nothing, or 0."""
    try:
        size = float(str(width)), float(str(height))
    except ValueError:
        return None
    return size if all(side > 0 for side in size) else None
