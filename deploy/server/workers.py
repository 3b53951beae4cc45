"""The threads that run the model, and the bounded queue before them."""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from deploy.errors import BusyError

Answer = TypeVar("Answer")


class Workers:
    """Used only from the event loop, so the count needs no lock."""

    def __init__(self, threads: int, queue: int) -> None:
        self.admitted = 0
        self._places = threads + queue
        self._pool = ThreadPoolExecutor(threads, thread_name_prefix="predict")

    @contextmanager
    def place(self) -> Iterator[None]:
        """Taken before the body is read, so that a refusal is cheap and memory stays bounded."""
        if self.admitted >= self._places:
            raise BusyError("the queue is full. Try again shortly.")
        self.admitted += 1
        try:
            yield
        finally:
            self.admitted -= 1

    async def run(self, job: Callable[..., Answer], *arguments: object) -> Answer:
        return await asyncio.wrap_future(self._pool.submit(job, *arguments))
