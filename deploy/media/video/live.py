"""A camera or a stream, read at its own pace so that a slow model never falls behind."""

import logging
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np

from deploy.errors import InputError
from deploy.media.video.reader import USUAL_FPS, VideoReader
from deploy.support.wording import counted

log = logging.getLogger(__name__)

FIRST_RETRY_SECONDS = 0.25
LONGEST_RETRY_SECONDS = 8.0
_USUAL_OPENING_SECONDS = 3.0  # at most; it waits for a key frame, and studies the stream
_SOONER = 0.9  # than its quickest of late, a caller may be back


class Arrival(NamedTuple):
    number: int  # among all that were received
    picture: np.ndarray
    time: float  # Unix time
    steady: float  # by time.monotonic


class LiveReader:
    """Gives the newest frame, and reconnects until it is closed.

    The first opening can fail, so that a wrong address is reported. With `is_patient`, a source
    that is away at the start is waited for too. For `hurry_seconds` after a loss, the pause between
    tries does not grow.
    """

    def __init__(
        self,
        source: int | str | Path,
        name: str,
        is_patient: bool = False,
        hurry_seconds: float = 0,
    ) -> None:
        self.name, self._hurry_seconds = name, hurry_seconds
        self.received = self.dropped = self.reconnections = self.losses = 0
        self.connected = not is_patient
        self._heard = time.monotonic()  # when the latest frame came, wanted or not
        self._opening: float | None = None  # since when
        self._source = source
        self._newest: Arrival | None = None
        self._wanted_from = 0.0  # by time.monotonic: the caller should not be back before this
        self._changed = threading.Condition()
        self._closed = threading.Event()
        video = None if is_patient else VideoReader(source, name, live=True)
        self.fps = video.fps if video else None
        self._thread = threading.Thread(target=self._run, args=(video,), name=name, daemon=True)
        self._thread.start()

    def __iter__(self) -> Iterator[Arrival]:
        busy: deque[float] = deque(maxlen=4)  # how long the caller took over its latest frames
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._newest or self._closed.is_set())
                newest, taken = self.take(min(busy, default=0)), time.monotonic()
            if newest is None:
                return
            yield newest
            busy.append(time.monotonic() - taken)
            self._wanted_from = 0

    def take(self, away_seconds: float) -> Arrival | None:
        """Without waiting. The caller says how long it will at least be away after a frame."""
        with self._changed:
            newest, self._newest = self._newest, None
            self._wanted_from = time.monotonic() + _SOONER * away_seconds if newest else 0
            return newest

    def wait(self, received: int, losses: int, seconds: float) -> bool:
        """For a frame or a loss past these counts, or to be closed. False if the time ran out."""

        def has_news() -> bool:
            is_skipping = self._wanted_from and self.received > received
            return bool(self._newest or is_skipping or self.losses > losses)

        with self._changed:
            return self._changed.wait_for(lambda: has_news() or self.is_closed, seconds)

    @property
    def away(self) -> float:
        """Seconds without a frame, less those of an opening, since the camera may be back."""
        now, opening = time.monotonic(), self._opening
        return now - self._heard - (min(now - opening, _USUAL_OPENING_SECONDS) if opening else 0)

    @property
    def is_closed(self) -> bool:
        return self._closed.is_set()

    def close(self) -> None:
        """Safe from any thread: it also ends an iteration that is waiting for a frame."""
        self.stop()
        self._thread.join()

    def stop(self) -> None:
        """Close, without waiting for a read or an opening to time out."""
        with self._changed:
            self._closed.set()
            self._changed.notify_all()

    def _run(self, video: VideoReader | None) -> None:
        delay, hurry_until = FIRST_RETRY_SECONDS, 0.0
        try:
            video = video or self._opened()
            while True:
                if video and self._drain(video):
                    delay, hurry_until = FIRST_RETRY_SECONDS, time.monotonic() + self._hurry_seconds
                elif time.monotonic() < hurry_until:
                    delay = FIRST_RETRY_SECONDS
                self._note_loss()
                if self._closed.wait(delay):
                    return
                delay, video = min(2 * delay, LONGEST_RETRY_SECONDS), self._opened()
        finally:
            self.stop()
            log.info(
                "%s: %s received, %d dropped",
                self.name,
                counted(self.received, "frame"),
                self.dropped,
            )

    def _opened(self) -> VideoReader | None:
        self._opening = time.monotonic()
        try:
            video = VideoReader(self._source, self.name, live=True)
        except InputError as error:
            if not self.losses:
                log.warning("%s It will be tried again and again.", error)
            return None
        self.fps = self.fps or video.fps
        return video

    def _note_loss(self) -> None:
        self._opening = None
        if (self.connected or not self.losses) and not self._closed.is_set():
            if self.connected:
                log.warning("%s stopped; reconnecting", self.name)
            with self._changed:
                self.connected, self.losses = False, self.losses + 1
                self._changed.notify_all()

    def _drain(self, video: VideoReader) -> bool:
        """Read until the connection ends, and say whether it gave anything."""
        before = self.received
        with closing(video):
            picture = video.catch_up()
            while picture is not None and not self._closed.is_set():
                self._offer(picture)
                picture = self._next_wanted(video)
        return self.received > before

    def _next_wanted(self, video: VideoReader) -> np.ndarray | None:
        """A frame is not converted if a newer one will come before the caller is back."""
        interval = 1 / (video.fps or USUAL_FPS)
        while video.grab():
            if time.monotonic() + interval >= self._wanted_from or self._closed.is_set():
                return video.grabbed()
            with self._changed:
                self.received, self.dropped = self.received + 1, self.dropped + 1
                self._heard = time.monotonic()
                self._changed.notify_all()
        return None

    def _offer(self, picture: np.ndarray) -> None:
        if self.losses > self.reconnections:
            log.info("%s is back", self.name)
            self.reconnections += 1
        with self._changed:
            self.connected, self._heard, self._opening = True, time.monotonic(), None
            self.dropped += self._newest is not None
            self._newest = Arrival(self.received, picture, time.time(), self._heard)
            self.received += 1
            self._changed.notify_all()
