"""Many pictures at once: in order, with bounded memory, and past any that is broken."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Generic, TypeVar

import numpy as np
from PIL import Image

from deploy.errors import InputError
from deploy.media.pictures.decoding import Decoded, Picture
from deploy.media.pictures.memory_use import bytes_waiting

if TYPE_CHECKING:
    from deploy.media.sources import Frame

Item = TypeVar("Item")
T = TypeVar("T")

MOST_BYTES_IN_FLIGHT = 600_000_000

R = TypeVar("R")
_Waiting = tuple["Frame", Picture | InputError]


def batched(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    batch: list[Item] = []
    try:
        for item in items:
            batch.append(item)
            if len(batch) == size:
                yield batch
                batch = []
    except Exception:
        yield from [batch] if batch else ()  # what came before the source failed
        raise
    yield from [batch] if batch else ()


def in_parallel(
    work: Callable[[Item], T],
    items: Iterable[Item],
    workers: int,
    reads_ahead: bool = True,
    bytes_of: Callable[[Item], int] = lambda _: 0,
) -> Iterator[T]:
    """An item that `bytes_of` puts past the bound on memory waits, unless it is the only one."""
    pool = ThreadPoolExecutor(workers, "deploy")
    pending: deque[Future[T]] = deque()
    sizes: deque[int] = deque()
    source = iter(items)

    def oldest() -> T:
        sizes.popleft()
        return pending.popleft().result()

    try:
        while True:
            try:
                item = next(source)
            except StopIteration:
                break
            except Exception:
                # What was taken before the source failed is still delivered.
                yield from (future.result() for future in pending)
                raise
            sizes.append(bytes_of(item))
            while pending and sum(sizes) > MOST_BYTES_IN_FLIGHT:
                yield oldest()
            pending.append(pool.submit(work, item))
            if not reads_ahead and len(busy := [x for x in pending if not x.done()]) >= workers:
                wait(busy, return_when=FIRST_COMPLETED)
            while pending and (len(pending) > 2 * workers or pending[0].done()):
                yield oldest()
        while pending:
            yield oldest()
    finally:
        pool.shutdown(cancel_futures=True)


def just_in_time(work: Callable[[Item], T], items: Iterable[Item], workers: int) -> Iterator[T]:
    """An item is taken only when a worker is free for it."""
    if workers == 1:
        return map(work, items)
    return in_parallel(work, items, workers, reads_ahead=False)


@dataclass
class FrameBatches(Generic[R]):
    decode: Callable[[Picture], Decoded]
    predict: Callable[[list[Decoded]], list[R]]
    batch: int
    workers: int

    def over(self, frames: Iterable[Frame]) -> Iterator[tuple[Frame, R | InputError]]:
        batches = batched(map(self._owned, frames), self.batch)
        for batch in in_parallel(self._results, batches, self.workers, bytes_of=_bytes_of):
            yield from batch

    def live(self, frames: Iterable[Frame], devices: int) -> Iterator[tuple[Frame, R | InputError]]:
        """A frame for each device and no more: frames taken ahead would only grow stale."""
        for batch in just_in_time(self._results, batched(map(self._owned, frames), 1), devices):
            yield from batch

    def _owned(self, frame: Frame) -> _Waiting:
        """A caller may refill one buffer, or turn one image's pages, while earlier frames wait."""
        picture = frame.picture
        if isinstance(picture, Image.Image):
            return frame, self._decoded(picture)
        if isinstance(picture, bytearray | memoryview):
            return frame, bytes(picture)
        is_borrowed = isinstance(picture, np.ndarray) and frame.index is None
        return frame, np.array(picture) if is_borrowed else picture

    def _decoded(self, picture: Picture | InputError) -> Decoded | InputError:
        try:
            return picture if isinstance(picture, InputError) else self.decode(picture)
        except InputError as error:
            return error

    def _results(self, batch: list[_Waiting]) -> list[tuple[Frame, R | InputError]]:
        decoded = [(frame, self._decoded(picture)) for frame, picture in batch]
        good = [picture for _, picture in decoded if not isinstance(picture, InputError)]
        results = iter(self._predicted(good) if good else [])
        return [
            (frame, picture)
            if isinstance(picture, InputError)
            else (replace(frame, picture=picture), next(results))
            for frame, picture in decoded
        ]

    def _predicted(self, pictures: list[Decoded]) -> Sequence[R | InputError]:
        """A size that the model cannot take is that picture's fault alone."""
        try:
            return self.predict(pictures)
        except InputError as error:
            if len(pictures) == 1:
                return [error]
        return [result for picture in pictures for result in self._predicted([picture])]


def _bytes_of(batch: list[_Waiting]) -> int:
    return sum(bytes_waiting(picture) for _, picture in batch)
