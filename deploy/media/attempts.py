"""Put frames through a model, so that one which cannot be decoded costs only its own result."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

import numpy as np
from PIL import Image

from deploy.errors import InputError
from deploy.media.footprint import bytes_waiting
from deploy.media.pictures import Decoded, Picture
from deploy.media.read_ahead import batched, in_parallel, just_in_time
from deploy.media.sources import Frame

R = TypeVar("R")
_Waiting = tuple[Frame, Picture | InputError]


@dataclass
class Attempts(Generic[R]):
    decode: Callable[[Picture], Decoded]
    predict: Callable[[list[Decoded]], list[R]]
    batch: int
    workers: int

    def over(self, frames: Iterable[Frame]) -> Iterator[tuple[Frame, R | InputError]]:
        batches = batched(map(self._owned, frames), self.batch)
        for batch in in_parallel(self._attempt, batches, self.workers, bytes_of=_bytes_of):
            yield from batch

    def live(self, frames: Iterable[Frame], devices: int) -> Iterator[tuple[Frame, R | InputError]]:
        """A frame for each device and no more: frames taken ahead would only grow stale."""
        for batch in just_in_time(self._attempt, batched(map(self._owned, frames), 1), devices):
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

    def _attempt(self, batch: list[_Waiting]) -> list[tuple[Frame, R | InputError]]:
        decoded = [(frame, self._decoded(picture)) for frame, picture in batch]
        good = [picture for _, picture in decoded if not isinstance(picture, InputError)]
        results = iter(self.predict(good) if good else [])
        return [
            (frame, picture)
            if isinstance(picture, InputError)
            else (replace(frame, picture=picture), next(results))
            for frame, picture in decoded
        ]


def _bytes_of(batch: list[_Waiting]) -> int:
    return sum(bytes_waiting(picture) for _, picture in batch)
