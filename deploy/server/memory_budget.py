"""Memory that requests take turns with. A slow upload holds only what it has sent."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

from deploy.errors import BusyError, InputError
from deploy.server.settings import ServerSettings

SHARED_BYTES = 32_000_000
_SMALL_BYTES = 1_000_000  # such bodies have half as much again, so as not to wait for large ones
_MOST_WAITING = 64  # each has some hundred kB in its connection's buffers
STALL_SECONDS, _STALL_BYTES = 1.0, 64_000  # an upload that brings less in that time has stalled


class Budget:
    """In order of asking, so that small requests cannot starve a large one. For one event loop."""

    def __init__(self, total: int) -> None:
        self.total = self._left = total
        self._turn, self._returned = asyncio.Lock(), asyncio.Event()

    @asynccontextmanager
    async def holding(self, amount: int) -> AsyncIterator[None]:
        if amount := min(amount, self.total):
            async with self._turn:
                while amount > self._left:
                    self._returned.clear()
                    await self._returned.wait()
                self._left -= amount
        try:
            yield
        finally:
            self._left += amount
            self._returned.set()


class SlowUploadError(InputError):
    """A body did not arrive in time."""


class Bodies:
    """Bytes go into shared memory as they come. For one event loop.

    That could fill up with halves, none of which can end. So there is also a reserve, in which
    bodies get room for all their bytes at once, in order of asking.
    """

    def __init__(self, settings: ServerSettings) -> None:
        self.settings = settings
        self.shared = self.reserved = 0
        self.waiting: list[Body] = []
        self.changed = asyncio.Event()

    @contextmanager
    def holding(self, size: int | None) -> Iterator["Body"]:
        body = Body(self, size)
        try:
            yield body
        finally:
            body.release()


class Body:
    def __init__(self, bodies: Bodies, size: int | None) -> None:
        """`size` is None for one that comes in chunks."""
        self._all, self._size = bodies, size
        self._shared = self._reserved = 0

    async def read(self, chunks: AsyncIterator[bytes]) -> AsyncGenerator[bytes, None]:
        """The same chunks, as there is room. Only the waits for the client count as its time."""
        most_seconds = self._all.settings.upload_seconds
        seconds = lap_seconds = lap_bytes = 0.0
        coming = asyncio.ensure_future(anext(chunks, None))
        try:
            while True:
                started = time.monotonic()
                await asyncio.wait([coming], timeout=min(STALL_SECONDS, most_seconds - seconds))
                waited = time.monotonic() - started
                seconds, lap_seconds = seconds + waited, lap_seconds + waited
                if coming.done():
                    if (chunk := coming.result()) is None:
                        return
                    lap_bytes += len(chunk)
                    await self._take(len(chunk))
                    yield chunk
                    coming = asyncio.ensure_future(anext(chunks, None))
                if seconds >= most_seconds:
                    raise SlowUploadError(f"the picture did not arrive within {most_seconds:g} s")
                if lap_seconds >= STALL_SECONDS:
                    if lap_bytes < _STALL_BYTES and self._is_in_the_way:
                        raise SlowUploadError(
                            "the upload stalled while others needed its memory. Send it again."
                        )
                    lap_seconds = lap_bytes = 0
        finally:
            coming.cancel()

    def release(self) -> None:
        self._all.shared -= self._shared
        self._all.reserved -= self._reserved
        self._shared = self._reserved = 0
        self._all.changed.set()

    @property
    def _is_in_the_way(self) -> bool:
        return bool(self._all.waiting) and self._shared + self._reserved > _STALL_BYTES

    async def _take(self, count: int) -> None:
        if self._reserved or not count or self._share(count):
            return
        waiting, changed = self._all.waiting, self._all.changed
        if len(waiting) >= _MOST_WAITING:
            raise BusyError("too many uploads are under way. Try again shortly.")
        waiting.append(self)
        try:
            while not (self._share(count) or (waiting[0] is self and self._reserve())):
                changed.clear()
                await changed.wait()
        finally:
            waiting.remove(self)
            changed.set()

    def _share(self, count: int) -> bool:
        is_small = (self._size or self._shared + count) <= _SMALL_BYTES
        if fits := self._all.shared + count <= SHARED_BYTES * (1.5 if is_small else 1):
            self._shared += count
            self._all.shared += count
        return fits

    def _reserve(self) -> bool:
        most = self._all.settings.most_bytes
        size = self._size or most
        if fits := self._all.reserved + size <= most:
            self.release()
            self._reserved = size
            self._all.reserved += size
        return fits
