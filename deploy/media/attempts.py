"""Put frames through a model, so that one which cannot be decoded costs only its own result."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

import numpy as np
from PIL import Image

from deploy.errors import InputError
from deploy.media.pictures import Picture, Pixels
from deploy.media.read_ahead import batched, in_parallel
from deploy.media.sources import Frame

R = TypeVar("R")
_Waiting = tuple[Frame, Picture | InputError]


@dataclass
class Attempts(Generic[R]):
    decode: Callable[[Picture], Pixels]
    predict: Callable[[list[Pixels]], list[R]]
    batch: int
    workers: int

    def over(self, frames: Iterable[Frame], live: bool) -> Iterator[tuple[Frame, R | InputError]]:
        owned = map(self._owned, frames)
        if live:  # frames taken ahead would only grow stale
            batches: Iterator[list[tuple[Frame, R | InputError]]] = map(
                self._attempt, batched(owned, 1)
            )
        else:
            batches = in_parallel(self._attempt, batched(owned, self.batch), self.workers)
        for batch in batches:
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

    def _decoded(self, picture: Picture | InputError) -> Pixels | InputError:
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
