"""Labelled boxes, whichever file they came from."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Box:
    category: int  # a place in the list of categories
    xywh: tuple[float, float, float, float]
    area: float
    is_crowd: bool  # neither a hit nor a miss


@dataclass
class BoxTruth:
    categories: list[str]
    boxes: dict[Path, list[Box]] = field(default_factory=dict)
    # Width and height at the time of labelling, where the file states them.
    sizes: dict[Path, tuple[float, float]] = field(default_factory=dict)


def stated_size(width: object, height: object) -> tuple[float, float] | None:
    """Tools that do not know it write nothing, or 0."""
    try:
        size = float(str(width)), float(str(height))
    except ValueError:
        return None
    return size if all(side > 0 for side in size) else None
