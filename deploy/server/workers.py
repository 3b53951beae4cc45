"""The threads that run the model, and the bounded queue before them."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import Any, TypeVar

from deploy.errors import BusyError, DeployError

T = TypeVar("T")
Gone = asyncio.Future[Any]  # done once the client has hung up

_IMPATIENCE_SECONDS = 5  # for which a client that gave up is remembered
_USUAL_SPREAD = 1.5  # a job may well take so many times the mean


class GoneError(DeployError):
    """Nobody waits for the answer any more."""


def check_present(gone: Gone | None) -> None:
    if gone and gone.done():
        raise GoneError("the client hung up")


class Workers:
    """Used only from the event loop, so the counts need no lock."""

    def __init__(self, threads: int, at_once: int, queue: int) -> None:
        """The model takes `at_once` pictures. The other threads prepare the next ones."""
        self._at_once, self._wasted_at = at_once, -math.inf
        self._threads, self._places, self._running = threads, threads + queue, 0
        self._waiting: dict[asyncio.Future[None], float] = {}  # since when, oldest first
        self._gave_up_at, self._patience = -math.inf, 0.0
        self._job_seconds = 0.0  # a running mean
        self._reminder: asyncio.TimerHandle | None = None
        self._pool = ThreadPoolExecutor(threads, thread_name_prefix="predict")

    @property
    def admitted(self) -> int:
        return self._running + len(self._waiting)

    def check_room(self) -> None:
        if self.admitted >= self._places:
            raise BusyError("the queue is full. Try again shortly.")

    @asynccontextmanager
    async def turn(self, gone: Gone | None = None) -> AsyncIterator[None]:
        """Waits for a thread. A client that hangs up leaves the queue at once."""
        self.check_room()
        called, since = asyncio.get_running_loop().create_future(), time.monotonic()
        self._waiting[called] = since
        self._call_next()
        try:
            if not called.done():
                ends = [called, gone] if gone else [called]
                await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
            check_present(gone)
            yield
        finally:
            if gone and gone.done():
                self._gave_up_at = time.monotonic()
                self._patience = self._gave_up_at - since
                self._wasted_at = self._gave_up_at if called.done() else self._wasted_at
            if self._waiting.pop(called, None) is None:
                self._running -= 1
                self._call_next()

    async def run(self, job: Callable[..., T], *arguments: object) -> T:
        """Within a turn."""
        started = time.monotonic()
        answer = await asyncio.wrap_future(self._pool.submit(job, *arguments))
        self._job_seconds += (time.monotonic() - started - self._job_seconds) / 8
        return answer

    def _call_next(self) -> None:
        now = time.monotonic()
        # A request that is prepared ahead waits for the model, which a hasty client will not.
        room = self._at_once if now - self._wasted_at < _IMPATIENCE_SECONDS else self._threads
        while self._waiting and self._running < room:
            if (called := self._next(now)) is None:
                if self._reminder:
                    self._reminder.cancel()
                loop = asyncio.get_running_loop()
                self._reminder = loop.call_later(self._job_seconds, self._call_next)
                return
            del self._waiting[called]
            self._running += 1
            called.set_result(None)

    def _next(self, now: float) -> asyncio.Future[None] | None:
        """The oldest, unless clients are giving up: it would then leave before its answer.

        One that has far outwaited those is of a more patient kind, and keeps its turn. None, if
        even the newest is about to leave.
        """
        oldest, since = next(iter(self._waiting.items()))
        if now - self._gave_up_at >= _IMPATIENCE_SECONDS or now - since >= 2 * self._patience:
            return oldest
        newest, since = next(reversed(self._waiting.items()))
        time_left = self._patience - (now - since)
        needed = min(_USUAL_SPREAD * self._job_seconds, self._patience / 2)
        return None if abs(time_left) < needed else newest
