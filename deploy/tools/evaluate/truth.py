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
