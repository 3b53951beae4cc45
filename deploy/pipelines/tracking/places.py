"""Lines and zones on a camera's picture, and what an object's path does at them."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np

from deploy.errors import ConfigError

Happening = dict[str, Any]

# A box trembles, and people sway: an object is past an edge when it is this share of its size past.
_MARGIN = 0.2
_LONGEST_AT_EDGE_SECONDS = 2


class Step(NamedTuple):
    """Where an object is."""

    point: complex  # x + iy
    size: float
    time: float


def _checked(points: Any, what: str, counts: range) -> np.ndarray:
    try:
        xy = np.array(points, np.float32)
    except (TypeError, ValueError):
        xy = np.empty(0, np.float32)
    if xy.shape[1:] != (2,) or len(xy) not in counts or not np.isfinite(xy).all():
        raise ConfigError(f"{what}, each as [x, y]")
    return xy


@dataclass
class _Passage:
    side: str  # on which it counts as being
    last: complex  # in the line's own frame, which has its ends at 0 and 1
    is_between_ends: bool = False  # was its latest change of sides


class Line:
    """`counts` holds how many came to its `left` and its `right`, facing from start to end."""

    def __init__(self, name: str, points: Sequence[Sequence[float]]) -> None:
        self.name, self.points = name, _checked(points, "a line needs two points", range(2, 3))
        self._start, end = (complex(*point) for point in self.points.tolist())
        if not (span := end - self._start):
            raise ConfigError("a line's two points must differ")
        self._span, self.counts = span, Counter({"left": 0, "right": 0})
        self._passages: dict[int, _Passage] = {}

    def follow(self, track: int, step: Step) -> Iterator[Happening]:
        at, margin = (step.point - self._start) / self._span, _MARGIN * step.size / abs(self._span)
        passage = self._passages.setdefault(track, _Passage(_side(at), at))
        if _side(at) != _side(before := passage.last):
            along = before.real + (at - before).real * before.imag / (before - at).imag
            passage.is_between_ends = 0 <= along <= 1
        passage.last = at
        if abs(at.imag) >= margin:
            yield from self._settle(passage)

    def forget(self, track: int) -> Iterator[Happening]:
        """One that vanishes just past the line, as in a doorway, has crossed it."""
        if passage := self._passages.pop(track, None):
            yield from self._settle(passage)

    def _settle(self, passage: _Passage) -> Iterator[Happening]:
        before, passage.side = passage.side, _side(passage.last)
        if passage.side != before and passage.is_between_ends:
            self.counts[passage.side] += 1
            yield {"event": "crossed", "line": self.name, "direction": passage.side}


def _side(at: complex) -> str:
    return "left" if at.imag < 0 else "right"  # since y runs down the picture


class Zone:
    """`counts` holds how many have `entered` it, and how many are `inside`."""

    def __init__(self, name: str, points: Sequence[Sequence[float]]) -> None:
        self.name = name
        self.points = _checked(points, "a zone needs three corners or more", range(3, 1001))
        if not cv2.contourArea(cv2.convexHull(self.points)):
            raise ConfigError("a zone's corners must not all lie on one line")
        self.counts = Counter({"entered": 0, "inside": 0})
        self._stays: dict[int, tuple[float, float]] = {}  # the first and the last time inside

    def follow(self, track: int, step: Step) -> Iterator[Happening]:
        depth = cv2.pointPolygonTest(self.points, (step.point.real, step.point.imag), True)
        first, last = self._stays.get(track, (step.time, -math.inf))
        if depth >= 0:
            if track not in self._stays:
                self.counts.update(["entered", "inside"])
                yield {"event": "entered", "zone": self.name}
            self._stays[track] = first, step.time
        elif -depth > _MARGIN * step.size or step.time - last > _LONGEST_AT_EDGE_SECONDS:
            yield from self.forget(track)

    def forget(self, track: int) -> Iterator[Happening]:
        if stay := self._stays.pop(track, None):
            self.counts["inside"] -= 1
            yield {"event": "exited", "zone": self.name, "seconds": round(stay[1] - stay[0], 2)}
