"""Several cameras that take turns with one model, each on a thread of its own."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any, Literal, NamedTuple

from deploy.errors import InputError
from deploy.media.pictures.decoding import Pixels
from deploy.media.sources import Frame, Source, frames, is_live
from deploy.media.video.live import LiveReader
from deploy.pipelines.tracking.places import Line, Zone
from deploy.tasks.base.result import Record, Result

log = logging.getLogger(__name__)

State = Literal["connecting", "live", "lost", "ended"]
_REST_SECONDS = 0.2  # between looks at a still scene
_WAIT_SECONDS = 0.1  # between words to a watcher that no frame has come


class Sight(NamedTuple):
    frame: Frame
    result: Result
    is_still: bool = False  # the network was spared, and the result is an earlier frame's


class _FileCounts(NamedTuple):
    received: int
    dropped: int = 0
    reconnections: int = 0


class Watcher:
    """What is done with one camera's frames. Only `look` has the model's turn."""

    places: Sequence[Line | Zone] = ()
    patience = 0.0  # seconds for which a lost camera's return is urgent

    def __init__(self, predict: Callable[[Any], Result]) -> None:
        self._predict = predict

    def look(self, frame: Frame) -> Sight:
        return Sight(frame, self._predict(frame.picture))

    def report(self, sight: Sight) -> None:
        """After each look."""

    def note(self, state: State) -> None:
        """The camera's state has changed."""

    def wait(self, seconds: float) -> None:
        """Again and again while no frame comes, with how long the camera has been away."""

    def finish(self) -> None:
        """A video file has been played to its end."""

    def about(self) -> Record:
        """Plain data, for any thread."""
        return {"places": []}

    def draw(self, sight: Sight) -> Pixels:
        return sight.result.draw(sight.frame.picture)


class _Turns:
    """In order of asking, which a semaphore does not promise."""

    def __init__(self, room: int) -> None:
        self._asked, self._admitted, self._changed = 0, room, threading.Condition()

    @contextmanager
    def taking(self) -> Iterator[None]:
        with self._changed:
            ticket, self._asked = self._asked, self._asked + 1
            self._changed.wait_for(lambda: ticket < self._admitted)
        try:
            yield
        finally:
            with self._changed:
                self._admitted += 1
                self._changed.notify_all()


class Camera:
    """A live source gives its newest frame, and a file every frame."""

    def __init__(
        self, name: str, source: Source, watcher: Watcher, is_patient: bool = True
    ) -> None:
        self.name, self.watcher, self._source = name, watcher, source
        self.reader = (
            LiveReader(source, name, is_patient, watcher.patience) if is_live(source) else None
        )
        self.state: State = "connecting"
        self.newest: Sight | None = None
        self.looked = self.inferred = 0
        self.lag = 0.0  # seconds from the latest frame's arrival to its result
        self.is_damaged = False
        self._arrived: float | None = None
        self._refusal: str | None = None  # of its latest frame, by the model
        self._stopped = threading.Event()

    @property
    def counts(self) -> "LiveReader | _FileCounts":
        return self.reader or _FileCounts(self.looked)

    @property
    def age(self) -> float | None:
        """Seconds since the frame of its newest result arrived."""
        return None if self._arrived is None else time.monotonic() - self._arrived

    def run(self, turns: _Turns) -> None:
        try:
            self._follow(self.reader, turns) if self.reader else self._play(turns)
        finally:
            self._become("ended")

    def stop(self) -> None:
        self._stopped.set()
        if self.reader:
            self.reader.stop()

    def _play(self, turns: _Turns) -> None:
        try:
            with closing(frames(self._source)) as video:
                for frame in video:
                    if self._stopped.is_set():
                        return
                    self._become("live")
                    with turns.taking():
                        sight = self.watcher.look(frame)
                    self._finish(sight)
        except InputError as error:
            log.error("%s: %s", self.name, error)
            self.is_damaged = True
        if self.looked:
            self.watcher.finish()

    def _follow(self, reader: LiveReader, turns: _Turns) -> None:
        received = losses = 0
        busy: deque[float] = deque(maxlen=4)  # from one frame to the next, less the wait for it
        taken, idle_since, is_resting = 0.0, time.monotonic(), False
        while not reader.is_closed:
            if not reader.wait(received, losses, _WAIT_SECONDS):
                self.watcher.wait(reader.away)
                continue
            if reader.is_closed:
                return
            idle = time.monotonic() - idle_since
            received, was_lost, losses = reader.received, reader.losses > losses, reader.losses
            # The frame is taken last, since newer ones come while other cameras have their turn.
            with turns.taking():
                if taken:
                    busy.append(time.monotonic() - taken - idle)
                arrival = reader.take(_REST_SECONDS if is_resting else min(busy, default=0))
                taken, sight = time.monotonic() if arrival else 0.0, None
                if arrival and not was_lost:
                    number, picture, when, steady = arrival
                    sight = self._look(
                        Frame(self.name, picture, number, reader.fps, received=when, steady=steady)
                    )
            if was_lost:
                self._become("lost")
            elif sight:
                self._finish(sight)
            idle_since, is_resting = (
                time.monotonic(),
                bool(self._refusal or (sight and sight.is_still)),
            )
            self._stopped.wait(_REST_SECONDS * is_resting)

    def _look(self, frame: Frame) -> Sight | None:
        """While the model cannot take its size, a camera is lost, and the others go on."""
        if not self._refusal:
            self._become("live")
        try:
            sight = self.watcher.look(frame)
        except InputError as error:
            if str(error) != self._refusal:
                log.error("%s: %s", self.name, error)
            self._refusal = str(error)
            self._become("lost")
            return None
        self._refusal = None
        self._become("live")
        return sight

    def _finish(self, sight: Sight) -> None:
        self.watcher.report(sight)
        self._arrived = sight.frame.steady or time.monotonic()
        self.newest, self.looked = sight, self.looked + 1
        self.inferred += not sight.is_still
        if sight.frame.steady:
            self.lag = time.monotonic() - sight.frame.steady

    def _become(self, state: State) -> None:
        if state != self.state:
            self.state = state
            self.watcher.note(state)


class Cameras:
    """They run until they are closed, or all are files that have ended."""

    def __init__(self, room: int) -> None:
        """`room` is how many pictures the model takes at once."""
        self.all: list[Camera] = []
        self.failure: Exception | None = None  # of the model, or of our own code
        self._turns, self._threads = _Turns(room), list[threading.Thread]()

    def add(self, camera: Camera) -> None:
        self.all.append(camera)
        self._threads.append(threading.Thread(target=self._run, args=(camera,), name=camera.name))
        self._threads[-1].start()

    @property
    def are_running(self) -> bool:
        return any(thread.is_alive() for thread in self._threads)

    def check(self) -> None:
        """Raise a failure: better to be restarted than to leave a camera unwatched."""
        if self.failure:
            raise self.failure

    def close(self) -> None:
        for camera in self.all:
            camera.stop()
        for camera, thread in zip(self.all, self._threads, strict=True):
            thread.join()
            if camera.reader:
                camera.reader.close()

    def _run(self, camera: Camera) -> None:
        try:
            camera.run(self._turns)
        except Exception as error:
            self.failure = error
