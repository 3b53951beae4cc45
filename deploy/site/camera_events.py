"""One camera of a site: from its frames to its events."""

import json
import logging
import math
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from hashlib import sha256
from typing import TYPE_CHECKING, Any, NamedTuple
from uuid import uuid4

import numpy as np

from deploy.card.selection import Selection
from deploy.media.pictures.decoding import Pixels
from deploy.media.sources import Frame
from deploy.media.video.reader import USUAL_FPS
from deploy.pipelines.chain import Chain
from deploy.pipelines.records import local_time, size_of
from deploy.pipelines.tracking.motion_detection import Motion
from deploy.pipelines.tracking.places import Happening, Line, Zone
from deploy.pipelines.tracking.scene import Scene, draw_places
from deploy.pipelines.tracking.tracker import LEAST_MISSES, Tracker
from deploy.site.cameras import Sight, State, Watcher
from deploy.site.frozen_camera import Freezing
from deploy.site.scaling import ScaledPlaces
from deploy.site.schema import CameraSection, Site
from deploy.tasks.base.predictor import Predictor, runner_of
from deploy.tasks.base.result import Record

if TYPE_CHECKING:
    from deploy.site.record.writer import CameraRecord

log = logging.getLogger(__name__)

Emit = Callable[[list[Record], Callable[[], Pixels] | None], None]  # events, and their picture


class _CameraModel(NamedTuple):
    detector: Predictor[Any]
    selection: Selection
    chain: Chain | None

    @classmethod
    def of(
        cls, own: CameraSection, detector: Predictor[Any], chain: Chain | None
    ) -> "_CameraModel":
        return cls(detector, runner_of(detector).selection(own.threshold, own.classes), chain)


class SiteWatcher(Watcher):
    def __init__(
        self,
        name: str,
        site: Site,
        detector: Predictor[Any],
        chain: Chain | None,
        emit: Emit,
        record: "CameraRecord",
    ) -> None:
        self._own = own = site.cameras[name]
        self._model = self._offered = _CameraModel.of(own, detector, chain)
        self._seen_by = detector.model_id  # which gave the latest boxes
        self._layout = ScaledPlaces(name, own, record.size_for)
        tracker = Tracker(self._model.selection, site.patience)
        self._scene = Scene(self._layout.places, tracker, own.anchor)
        super().__init__(self._detect)
        self.places, self._name, self._emit = self._scene.places, name, emit
        self.patience, self._record, self._recording = site.patience, record, record.recording
        self._earlier = dict(record.totals)
        self._motion, self._freezing = Motion(site.look_again), Freezing()
        self._found: Any = None
        self._happenings: list[Happening] = []
        self._seconds: dict[int, list[Record]] = {}  # the second model's latest word on each track
        self._last: Sight | None = None
        self._started, self._is_resized = time.time(), False
        self._condition = "camera_back"  # or `camera_lost`, or `camera_frozen`
        self._steps: deque[float] = deque(maxlen=8)  # seconds between the latest looks
        self._is_unbroken = False  # since the last look
        self._doubted = 0.0  # seconds of repeated frames, which may yet prove frozen

    def offer(self, detector: Predictor[Any], chain: Chain | None) -> None:
        """From any thread. The camera takes the new model between two frames."""
        self._offered = _CameraModel.of(self._own, detector, chain)

    def _take_offer(self) -> None:
        old, self._model = self._model, self._offered
        if old is not self._model:
            labels = (x.detector.labels for x in (old, self._model))
            self._scene.tracker.change_model(self._model.selection, *labels)

    def _detect(self, pixels: Pixels) -> Any:
        detector, selection, _ = self._model
        self._seen_by = detector.model_id
        return detector.predict(pixels, self._scene.tracker.faintest, classes=selection.classes)

    def look(self, frame: Frame) -> Sight:
        self._take_offer()
        pixels, now, size = frame.picture, _clock_of(frame), size_of(frame)
        assert isinstance(pixels, np.ndarray)
        if size != self._layout.size:
            self._layout.fit(size)
            self._found, self._is_resized = None, True
        # One who is missed just as they stop would otherwise stay missed until they had left.
        is_still = not self._motion.is_due(pixels, now) and self._scene.tracker.is_settled
        is_current = self._seen_by == self._model.detector.model_id
        if not (is_still := is_still and self._found is not None and is_current):
            self._found = self._predict(pixels)
        self._happenings = self._scene.update(self._found, now, size)
        tracked = self._scene.found
        assert tracked is not None and tracked.tracker_id is not None
        if self._model.chain and self._happenings:
            concerned = tracked[np.isin(tracked.tracker_id, [x["track"] for x in self._happenings])]
            for entry in self._model.chain.complete(concerned, pixels).to_list():
                self._seconds[entry["track"]] = entry["then"]
        return Sight(frame, tracked, is_still)

    def report(self, sight: Sight) -> None:
        frame, before, self._last = sight.frame, self._last, sight
        assert isinstance(frame.picture, np.ndarray)
        self._freezing.see(frame.picture, now := _clock_of(frame))
        if before and self._is_unbroken:
            self._steps.append(max(now - _clock_of(before.frame), 0))
            self._doubted = 0 if self._freezing.is_frozen else self._doubted + self._steps[-1]
        if not self._freezing.is_in_doubt:
            self._note_watched()
        self._is_unbroken = not self._freezing.is_frozen
        self._become("camera_frozen" if self._freezing.is_frozen else "camera_back", frame)
        if self._is_resized and (expected := self._layout.expected):
            sizes = {"size": [*size_of(frame)], "expected": [*expected]}
            self._tell_of_camera({"event": "camera_resized"} | sizes, frame)
        self._is_resized = False
        self._tell(self._happenings)

    def wait(self, seconds: float) -> None:
        self._take_offer()  # or a camera that is away would keep the old model in memory
        # A camera that gives a frame every few seconds is not away between them.
        usual = 0 if self._condition == "camera_lost" else max(self._steps, default=math.inf)
        if self._found is not None and seconds > max(self.patience, LEAST_MISSES * usual):
            self._tell(self._end())

    def note(self, state: State) -> None:
        if state == "lost":
            self._note_watched()
            self._is_unbroken = False
            self._become("camera_lost")
        elif state == "ended":
            # A file that is stopped halfway gives its crossings when it is played again.
            self._tell([x for x in self._end() if not self._recording or x["event"] != "crossed"])

    def finish(self) -> None:
        self._tell(self._end())
        self._record.finish()

    def draw(self, sight: Sight) -> Pixels:
        draw_places(pixels := super().draw(sight), self.places, self._totals)
        return pixels

    def about(self) -> Record:
        size, (detector, selection, _) = self._layout.size, self._offered
        return {
            "thresholds": selection.in_words(runner_of(detector).vocabulary),
            "since": local_time(self._record.since),
            "size": [*size] if size else None,
            "is_frozen": self._condition == "camera_frozen",
            "has_other_shape": bool(self._layout.expected),
            "places": [
                {"name": x.name, "points": x.points.astype(float).round(2).tolist()}
                | (
                    {"kind": "line", "sides": {**x.sides}}
                    if isinstance(x, Line)
                    else {"kind": "zone"}
                )
                | {"counts": self._totals(x)}
                for x in self.places
            ],
        }

    def _totals(self, place: Line | Zone) -> dict[str, int]:
        totals = dict(place.counts)
        for direction in place.directions:
            totals[direction] += self._earlier.get((place.name, direction), 0)
        return totals

    def _end(self) -> list[Happening]:
        self._note_watched()
        self._found, self._is_unbroken = None, False
        return self._scene.end()

    def _note_watched(self) -> None:
        if self._last and self._doubted:
            self._record.saw(self._time_of(self._last.frame), self._doubted)
        self._doubted = 0

    def _become(self, condition: str, frame: Frame | None = None) -> None:
        if condition != self._condition:
            self._condition = condition
            if condition == "camera_frozen":
                log.warning("%s is frozen: it sends the same picture again and again", self._name)
            self._tell_of_camera({"event": condition}, frame)

    def _time_of(self, frame: Frame) -> float:
        """A file plays from the moment that the run began."""
        return frame.received or self._started + _clock_of(frame)

    def _tell_of_camera(self, happening: Happening, frame: Frame | None) -> None:
        ids = {"model_id": self._model.detector.model_id, "id": self._id(happening, frame)}
        self._emit([self._event(happening, frame) | ids], None)

    def _tell(self, happenings: list[Happening]) -> None:
        if not (happenings and (sight := self._last)):
            return
        events = [self._event(each, sight.frame) for each in happenings]
        for event in events:
            if self._model.chain:
                recall = self._seconds.pop if event["event"] == "left" else self._seconds.get
                event["then"] = recall(event["track"], [])
            event |= {"frame": sight.frame.index, "model_id": self._seen_by}
            event["id"] = self._id(event, sight.frame)
        self._emit(events, partial(self.draw, sight))

    def _event(self, happening: Happening, frame: Frame | None) -> Record:
        when = local_time(self._time_of(frame) if frame else time.time())
        return {"time": when, "camera": self._name} | happening

    def _id(self, happening: Happening, frame: Frame | None) -> str:
        """A file's event has the same one in every run, so that it can be counted once."""
        if not (self._recording and frame):
            return uuid4().hex
        own = [happening.get(key) for key in ("event", "line", "zone", "direction", "track")]
        whole = json.dumps([self._recording, self._name, frame.index, *own])
        return sha256(whole.encode()).hexdigest()[:32]


def _clock_of(frame: Frame) -> float:
    return frame.clock or (frame.index or 0) / (frame.fps or USUAL_FPS)
