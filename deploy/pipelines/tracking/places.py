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

# A box trembles, and people sway. Each of these is 40 to 50 cm of a person: the first from the
# side, and the second from above.
_MARGIN_OF_SIZE, _MARGIN_OF_SHORTER_SIDE = 0.45, 0.7
_LONGEST_AT_EDGE_SECONDS = 2


class Position(NamedTuple):
    """Where an object is."""

    point: complex  # x + iy
    width: float
    height: float
    time: float

    @property
    def margin(self) -> float:
        """How far past an edge it must be, to have surely passed it."""
        shorter, longer = sorted(max(side, 0) for side in (self.width, self.height))
        return max(_MARGIN_OF_SIZE * math.sqrt(shorter * longer), _MARGIN_OF_SHORTER_SIDE * shorter)

    def scaled(self, x: float, y: float) -> "Position":
        return Position(_scaled(self.point, x, y), self.width * x, self.height * y, self.time)


def _scaled(point: complex, x: float, y: float) -> complex:
    return complex(point.real * x, point.imag * y)


def _checked(points: Any, what: str, counts: range) -> np.ndarray:
    try:
        xy = np.array(points, np.float32)
    except (TypeError, ValueError):
        xy = np.empty(0, np.float32)
    if xy.shape[1:] != (2,) or len(xy) not in counts or not np.isfinite(xy).all():
        raise ConfigError(f"{what}, each as [x, y]")
    if 0 < abs(xy).max() < 2:
        raise ConfigError(
            "these points look like fractions of the picture, but points are in pixels. "
            "Multiply each x by the picture's width, and each y by its height"
        )
    return xy


@dataclass
class _Passage:
    side: str  # on which it counts as being
    last: complex  # in the picture's pixels
    is_between_ends: bool = False  # was its latest change of sides


class Line:
    """`counts` holds how many came to each side.

    `left` and `right` name the sides, as one sees them when facing from start to end.
    """

    def __init__(
        self, name: str, points: Sequence[Sequence[float]], left: str = "left", right: str = "right"
    ) -> None:
        self.name, self.points = name, _checked(points, "a line needs two points", range(2, 3))
        if (self.points[0] == self.points[1]).all():
            raise ConfigError("a line's two points must differ")
        if left == right or not all(isinstance(x, str) and x.strip() for x in (left, right)):
            raise ConfigError("a line's two sides need two different names, such as in and out")
        self.sides, self.counts = {"left": left, "right": right}, Counter({left: 0, right: 0})
        self.directions: tuple[str, ...] = (left, right)
        self._passages: dict[int, _Passage] = {}

    def scale(self, x: float, y: float) -> None:
        """The picture has grown by these factors."""
        self.points = self.points * (x, y)
        for passage in self._passages.values():
            passage.last = _scaled(passage.last, x, y)

    def follow(self, track: int, step: Position) -> Iterator[Happening]:
        at = self._own(step.point)
        passage = self._passages.setdefault(track, _Passage(self._side(at), step.point))
        if self._side(at) != self._side(before := self._own(passage.last)):
            along = before.real + (at - before).real * before.imag / (before - at).imag
            passage.is_between_ends = 0 <= along <= 1
        passage.last = step.point
        if abs(at.imag) * math.dist(*self.points.tolist()) >= step.margin:
            yield from self._settle(passage)

    def forget(self, track: int) -> Iterator[Happening]:
        """One that vanishes just past the line, as in a doorway, has crossed it."""
        if passage := self._passages.pop(track, None):
            yield from self._settle(passage)

    def _settle(self, passage: _Passage) -> Iterator[Happening]:
        before, passage.side = passage.side, self._side(self._own(passage.last))
        if passage.side != before and passage.is_between_ends:
            self.counts[passage.side] += 1
            yield {"event": "crossed", "line": self.name, "direction": passage.side}

    def _own(self, point: complex) -> complex:
        """In the line's own frame, which has its ends at 0 and 1."""
        start, end = (complex(*each) for each in self.points.tolist())
        return (point - start) / (end - start)

    def _side(self, at: complex) -> str:
        return self.sides["left" if at.imag < 0 else "right"]  # since y runs down the picture


@dataclass
class _Stay:
    first: float
    last: float  # the latest time inside
    outside_since: float = math.inf


class Zone:
    """`counts` holds how many have `entered` it, and how many are `inside`."""

    def __init__(self, name: str, points: Sequence[Sequence[float]]) -> None:
        self.name = name
        self.points = _checked(points, "a zone needs three corners or more", range(3, 1001))
        if not cv2.contourArea(cv2.convexHull(self.points)):
            raise ConfigError("a zone's corners must not all lie on one line")
        self.counts = Counter({"entered": 0, "inside": 0})
        self.directions: tuple[str, ...] = ("entered",)
        self._stays: dict[int, _Stay] = {}

    def scale(self, x: float, y: float) -> None:
        """The picture has grown by these factors."""
        self.points = self.points * (x, y)

    def follow(self, track: int, step: Position) -> Iterator[Happening]:
        corners, stay = self.points.astype(np.float32), self._stays.get(track)
        depth = cv2.pointPolygonTest(corners, (step.point.real, step.point.imag), True)
        if depth >= 0:
            self._stays[track] = _Stay(stay.first if stay else step.time, step.time)
            if not stay:
                self.counts.update(["entered", "inside"])
                yield {"event": "entered", "zone": self.name}
        elif stay:
            # Time in which it was hidden, or the camera away, is not time outside.
            stay.outside_since = min(stay.outside_since, step.time)
            if -depth > step.margin or step.time - stay.outside_since > _LONGEST_AT_EDGE_SECONDS:
                yield from self.forget(track)

    def forget(self, track: int) -> Iterator[Happening]:
        if stay := self._stays.pop(track, None):
            self.counts["inside"] -= 1
            seconds = round(stay.last - stay.first, 2)
            yield {"event": "exited", "zone": self.name, "seconds": seconds}
