"""One camera of a site: from its frames to its events."""

import logging
import time
from collections.abc import Callable
from functools import partial
from typing import Any
from uuid import uuid4

import numpy as np

from deploy.media.pictures import Pixels
from deploy.media.sources import Frame
from deploy.media.video import USUAL_FPS
from deploy.pipelines.cameras import Sight, State, Watcher
from deploy.pipelines.chain import Chain
from deploy.pipelines.motion import Motion
from deploy.pipelines.records import local_time, size_of
from deploy.pipelines.site.schema import Site
from deploy.pipelines.tracking.places import Happening
from deploy.pipelines.tracking.scene import Scene, draw_places
from deploy.pipelines.tracking.tracker import Tracker
from deploy.tasks.base.predictor import Predictor
from deploy.tasks.base.result import Record

log = logging.getLogger(__name__)

Emit = Callable[[list[Record], Callable[[], Pixels] | None], None]  # events, and their picture


class SiteWatcher(Watcher):
    def __init__(
        self, name: str, site: Site, detector: Predictor[Any], chain: Chain | None, emit: Emit
    ) -> None:
        own = site.cameras[name]
        selection = detector.selection(own.threshold, own.classes)
        self._scene = Scene(own.places(), Tracker(selection, site.patience), own.anchor)
        faintest = self._scene.tracker.faintest
        super().__init__(lambda x: detector.predict(x, faintest, classes=selection.classes))
        self.places, self._name, self._chain, self._emit = self._scene.places, name, chain, emit
        self._motion = Motion(site.look_again)
        self._found: Any = None
        self._happenings: list[Happening] = []
        self._seconds: dict[int, list[Record]] = {}  # the second model's latest word on each track
        self._last: Sight | None = None
        self._started, self._is_lost, self._size = time.time(), False, (0, 0)

    def look(self, frame: Frame) -> Sight:
        pixels, now = frame.picture, self._time_of(frame)
        assert isinstance(pixels, np.ndarray)
        if size_of(frame) != self._size:
            self._size = size_of(frame)
            warn_of_stray_points(self._name, self._scene, self._size)
        # One who is missed just as they stop would otherwise stay missed until they had left.
        is_still = not self._motion.is_due(pixels, now) and self._scene.tracker.is_settled
        if not is_still or self._found is None:
            self._found = self._predict(pixels)
        self._happenings = self._scene.update(self._found, now, self._size)
        tracked = self._scene.found
        assert tracked is not None and tracked.tracker_id is not None
        if self._chain and self._happenings:
            concerned = tracked[np.isin(tracked.tracker_id, [x["track"] for x in self._happenings])]
            for entry in self._chain.complete(concerned, pixels).to_list():
                self._seconds[entry["track"]] = entry["then"]
        return Sight(frame, tracked, is_still)

    def report(self, sight: Sight) -> None:
        self._last = sight
        self._tell(self._happenings, sight)

    def note(self, state: State) -> None:
        if state != "live":
            self._tell(self._scene.end(), self._last)
            self._found = None
        if state == "lost" or (state == "live" and self._is_lost):
            self._tell([{"event": "camera_back" if self._is_lost else "camera_lost"}], None)
        self._is_lost = state == "lost"

    def draw(self, sight: Sight) -> Pixels:
        draw_places(pixels := super().draw(sight), self.places)
        return pixels

    def _time_of(self, frame: Frame) -> float:
        """A file plays from the moment that the run began."""
        return frame.received or self._started + (
            frame.seconds or (frame.index or 0) / (frame.fps or USUAL_FPS)
        )

    def _tell(self, happenings: list[Happening], sight: Sight | None) -> None:
        if not happenings:
            return
        when = local_time(self._time_of(sight.frame) if sight else time.time())
        events: list[Record] = [{"time": when, "camera": self._name} | each for each in happenings]
        for event in events:
            if self._chain and (track := event.get("track")):
                recall = self._seconds.pop if event["event"] == "left" else self._seconds.get
                event["then"] = recall(track, [])
            event |= ({"frame": sight.frame.index} if sight else {}) | {"id": uuid4().hex}
        self._emit(events, partial(self.draw, sight) if sight else None)


def warn_of_stray_points(camera: str, scene: Scene, size: tuple[int, int]) -> None:
    for place in scene.places:
        if ((place.points < 0) | (place.points > size[::-1])).any():
            log.warning(
                "%s: %s reaches outside the picture, which is %d wide and %d high. Points are "
                "[x, y] in this stream's own pixels.",
                camera,
                place.name,
                *size[::-1],
            )
