"""Work that waits, within a bound, for a thread of its own."""

import queue
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Generic, TypeVar

Item = TypeVar("Item")
_TICK_SECONDS = 0.2


class Backlog(Generic[Item]):
    def __init__(
        self, work: Callable[[Item], None], most: int, idle: Callable[[], None] = lambda: None
    ) -> None:
        self.failure: BaseException | None = None
        self._queue: queue.Queue[Item] = queue.Queue(most)
        self._work, self._idle, self._is_closing = work, idle, False
        # A daemon, since it may be stuck on a pipe that nobody reads.
        self._thread = threading.Thread(target=self._run, name="events", daemon=True)
        self._thread.start()

    def __len__(self) -> int:
        return self._queue.qsize()

    def add(self, item: Item, waits: Callable[[], bool]) -> bool:
        """False if there is no room. It waits for some while `waits` says so."""
        while True:
            with suppress(queue.Full):
                self._queue.put(item, waits(), _TICK_SECONDS)
                return True
            if not waits() or self.failure:
                return False

    def close(self, seconds: float | None = None) -> None:
        self._is_closing = True
        self._thread.join(seconds)

    def _run(self) -> None:
        try:
            while not (self._is_closing and self._queue.empty()):
                with suppress(queue.Empty):
                    self._work(self._queue.get(timeout=_TICK_SECONDS))
                self._idle()
        except Exception as error:
            self.failure = error
