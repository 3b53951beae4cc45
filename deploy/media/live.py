"""A camera or a stream, read at its own pace so that a slow model never falls behind."""

import logging
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

import numpy as np

from deploy.errors import InputError
from deploy.media.video import USUAL_FPS, VideoReader

log = logging.getLogger(__name__)

FIRST_RETRY_SECONDS = 0.25
LONGEST_RETRY_SECONDS = 8.0
_SOONER = 0.9  # than its quickest of late, a caller may be back


class LiveReader:
    """Gives the newest frame with its number, and reconnects until it is closed.

    Only the first opening can fail, since a wrong address should be reported and not retried.
    """

    def __init__(self, source: int | str | Path, name: str) -> None:
        self.name = name
        self.received = self.dropped = self.reconnections = 0
        self.connected = True
        self._source = source
        self._newest: tuple[int, np.ndarray] | None = None
        self._wanted_from = 0.0  # by time.monotonic: the caller should not be back before this
        self._changed = threading.Condition()
        self._closed = threading.Event()
        video = VideoReader(source, name, live=True)
        self.fps = video.fps
        self._thread = threading.Thread(target=self._run, args=(video,), name=name, daemon=True)
        self._thread.start()

    def __iter__(self) -> Iterator[tuple[int, np.ndarray]]:
        busy: deque[float] = deque(maxlen=4)  # how long the caller took over its latest frames
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._newest or self._closed.is_set())
                newest, self._newest = self._newest, None
                taken = time.monotonic()
                self._wanted_from = taken + _SOONER * min(busy, default=0)
            if newest is None:
                return
            yield newest
            busy.append(time.monotonic() - taken)
            self._wanted_from = 0

    def close(self) -> None:
        """Safe from any thread: it also ends an iteration that is waiting for a frame."""
        self._end()
        self._thread.join()

    def _end(self) -> None:
        with self._changed:
            self._closed.set()
            self._changed.notify_all()

    def _run(self, video: VideoReader | None) -> None:
        delay = FIRST_RETRY_SECONDS
        try:
            while True:
                if video and self._drain(video):
                    delay = FIRST_RETRY_SECONDS
                if self._closed.wait(delay):
                    return
                delay = min(2 * delay, LONGEST_RETRY_SECONDS)
                video = None
                with suppress(InputError):
                    video = VideoReader(self._source, self.name, live=True)
        finally:
            self._end()
            log.info("%s: %d frames received, %d dropped", self.name, self.received, self.dropped)

    def _drain(self, video: VideoReader) -> bool:
        """Read until the connection ends, and say whether it gave anything."""
        before = self.received
        with closing(video):
            picture = video.catch_up()
            while picture is not None and not self._closed.is_set():
                self._offer(picture)
                picture = self._next_wanted(video)
        if self.connected and not self._closed.is_set():
            log.warning("%s stopped; reconnecting", self.name)
        self.connected = False
        return self.received > before

    def _next_wanted(self, video: VideoReader) -> np.ndarray | None:
        """A frame is not converted if a newer one will come before the caller is back."""
        interval = 1 / (video.fps or USUAL_FPS)
        while video.grab():
            if time.monotonic() + interval >= self._wanted_from or self._closed.is_set():
                return video.grabbed()
            with self._changed:
                self.received, self.dropped = self.received + 1, self.dropped + 1
        return None

    def _offer(self, picture: np.ndarray) -> None:
        if not self.connected:
            log.info("%s is back", self.name)
            self.connected = True
            self.reconnections += 1
        with self._changed:
            self.dropped += self._newest is not None
            self._newest = (self.received, picture)
            self.received += 1
            self._changed.notify_all()
