"""DOTA's text labels: a line for each object, of four corners in pixels, a name and a flag."""

import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from deploy.evaluation.labels.ground_truth import (
    GroundTruth,
    LabelledBox,
    by_names,
    outlined,
    read_lines,
)
from deploy.evaluation.labels.matching import paired
from deploy.support.files import read_text

_HEADING = re.compile(r"(imagesource|gsd|acquisition dates?) ?:", re.IGNORECASE)
_NUMBER = re.compile(r"[-+.,\d]+(e[-+]?\d+)?|nan|inf", re.IGNORECASE)
_PIXELS = re.compile(r"[1-9]\d+(\.\d*)?")  # far more than a share of the picture
_FLAGS = ("0", "1", "2")  # plain, difficult, and cut by the edge of a tile


def is_dota(files: Iterable[Path]) -> bool:
    """By the first line of any. YOLO's lines hold no name, and an odd count of numbers."""
    lines = (line for file in files for line in read_text(file).splitlines())
    words = next(filter(None, map(str.split, lines)), [])
    if _HEADING.match(" ".join(words)):
        return True
    is_numbered = len(words) == 10 and any(map(_PIXELS.fullmatch, words[1:8]))
    return is_numbered or not all(map(_NUMBER.fullmatch, words[8:]))


def read_dota(files: dict[str, Path], images: Path) -> GroundTruth:
    pairs = paired(images, files, "DOTA .txt file")
    return by_names({k: [*filter(None, read_lines(x, _object))] for k, x in pairs.items()}, {})


def _object(words: list[str]) -> tuple[str, LabelledBox] | None:
    if _HEADING.match(" ".join(words)):
        return None
    numbers, name = words[:8], words[8:]
    if any("," in word for word in numbers):
        raise ValueError("it has commas. Use spaces between numbers, and points within them.")
    if not name or not all(map(_NUMBER.fullmatch, numbers)):
        raise ValueError("give x and y of four corners, the class's name, and 1 if it is difficult")
    corners = np.reshape([*map(float, numbers)], (4, 2))
    if not np.isfinite(corners).all():
        raise ValueError("a corner is not a number")
    flag = name.pop() if len(name) > 1 and name[-1] in _FLAGS else "0"
    return " ".join(name), outlined(0, corners, is_crowd=flag != "0")
