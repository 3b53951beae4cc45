"""From one camera's boxes to its events."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Literal

import numpy as np

from deploy.errors import ConfigError
from deploy.media.drawing_style import Sheet
from deploy.media.pictures.decoding import Picture, Pixels, decode
from deploy.pipelines.tracking.places import Happening, Line, Position, Zone
from deploy.pipelines.tracking.tracker import Tracker

if TYPE_CHECKING:
    import deploy

Anchor = Literal["bottom", "centre"]
_LINE_COLOUR, _ZONE_COLOUR = 9, 6


class Scene:
    """Tracks objects, and tells when they appear, cross, enter, exit and leave.

    `anchor` is where an object is: the middle of its box's bottom edge, or its centre.
    """

    def __init__(
        self,
        places: Iterable[Line | Zone] = (),
        tracker: Tracker | None = None,
        anchor: Anchor = "bottom",
    ) -> None:
        if anchor not in ("bottom", "centre"):
            raise ConfigError(f"anchor must be 'bottom' or 'centre', not {anchor!r}")
        self.places, self.tracker, self._anchor = list(places), tracker or Tracker(), anchor
        self.found: deploy.Detections | None = None  # the latest boxes, with `tracker_id`
        self._latest: dict[int, deploy.Detections] = {}  # the last sight of each that appeared
        self._first: dict[int, Position] = {}  # of those that may be a detector's slip

    def update(
        self,
        found: "deploy.Detections",
        time: float | None = None,
        size: tuple[int, int] | None = None,
    ) -> list[Happening]:
        """`time` is as for a tracker. With the picture's `size`, tracks follow it as it changes."""
        if size and (factors := self.tracker.fit(size)) != (1, 1):
            self._first = {x: step.scaled(*factors) for x, step in self._first.items()}
        self.found = tracked = self.tracker.update(found, time)
        assert tracked.tracker_id is not None
        confirmed, events = self.tracker.confirmed, []
        self._first = {x: step for x, step in self._first.items() if self.tracker.has(x)}
        for row, step in enumerate(self._steps(tracked.xyxy.reshape(-1, 4), size)):
            if (track := int(tracked.tracker_id[row])) not in confirmed:
                self._first.setdefault(track, step)
                continue
            self._latest[track] = tracked[row]
            events += self._told(track, self._happenings(track, step))
        return events + self._left(self._latest.keys() - confirmed)

    def end(self) -> list[Happening]:
        """Everything leaves, as when a video ends or a camera is lost."""
        self.tracker.reset()
        self.found = None
        return self._left(self._latest)

    def draw(self, img: Picture) -> Pixels:
        """A BGR copy, with the latest boxes and the places."""
        pixels = decode(img).copy() if self.found is None else self.found.draw(img)
        draw_places(pixels, self.places)
        return pixels

    def _steps(self, boxes: np.ndarray, size: tuple[int, int] | None) -> Iterator[Position]:
        points = (boxes[:, :2] + boxes[:, 2:]) / 2
        if self._anchor == "bottom":
            points[:, 1] = boxes[:, 3]
        if size:  # feet below the picture are still in a zone that reaches its edge
            points = points.clip(1, np.subtract(size[::-1], 2))
        for x, y, width, height in np.hstack([points, boxes[:, 2:] - boxes[:, :2]]).tolist():
            yield Position(complex(x, y), width, height, self.tracker.time)

    def _happenings(self, track: int, step: Position) -> Iterator[Happening]:
        if first := self._first.pop(track, None):
            yield {"event": "appeared"}
        for each in filter(None, (first, step)):
            for place in self.places:
                yield from place.follow(track, each)

    def _left(self, tracks: Iterable[int]) -> list[Happening]:
        events = []
        for track in sorted(tracks):
            last = [happening for place in self.places for happening in place.forget(track)]
            events += self._told(track, [*last, {"event": "left"}])
            del self._latest[track]
        return events

    def _told(self, track: int, happenings: Iterable[Happening]) -> list[Happening]:
        events = list(happenings)
        for entry in self._latest[track].to_list() if events else ():
            about = {key: entry[key] for key in ("track", "label", "score", "box")}
            events = [event | about for event in events]
        return events


def draw_places(
    pixels: Pixels,
    places: Iterable[Line | Zone],
    counts: Callable[[Line | Zone], Mapping[str, int]] = lambda place: place.counts,
) -> None:
    """In place. Each side of a line has its name and its count."""
    sheet = Sheet(pixels)
    for place in places:
        if isinstance(place, Zone):
            sheet.line(place.points, _ZONE_COLOUR, is_closed=True)
            figure = f"{place.counts['inside']} inside"
            x, y = place.points[place.points.sum(1).argmin()]
            sheet.tag(x, y, _ZONE_COLOUR, place.name, figure)
            continue
        sheet.line(place.points, _LINE_COLOUR)
        sheet.dot(place.points[0], _LINE_COLOUR)
        start, end = (complex(*point) for point in place.points.tolist())
        for side, turn in zip(place.directions, (-1j, 1j), strict=True):
            way = turn * (end - start) / abs(end - start)
            at = (start + end) / 2 + way * sheet.tag_height / 2
            pivot = (1 - way.real) / 2, (1 - way.imag) / 2
            name, figure = f"{place.name} {side}", str(counts(place)[side])
            sheet.tag(at.real, at.imag, _LINE_COLOUR, name, figure, pivot)
