"""What a server does, whichever protocol asks. Its coroutines belong to one event loop."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from PIL import PngImagePlugin

from deploy import memory
from deploy.errors import DeviceError, TooLargeError
from deploy.media.footprint import bytes_for
from deploy.media.pictures import explained, opened
from deploy.server.answers import answer
from deploy.server.budget import Budget
from deploy.server.live_view import LiveView
from deploy.server.metrics import Metrics
from deploy.server.settings import Settings
from deploy.server.workers import Workers
from deploy.tasks.base.predictor import Predictor
from deploy.tasks.base.result import Record

LIVE_WAIT_SECONDS = 2
LIVE_POLL_SECONDS = 0.01
_SMALL_BYTES = 1_000_000
# After these, freed memory goes back to the system.
_LARGE_BYTES, _LARGE_BODY_BYTES = 150_000_000, 8_000_000


@dataclass
class Upload:
    content: bytes
    name: str = "upload"


class Service:
    def __init__(
        self, predictor: Predictor[Any], settings: Settings, live: LiveView | None = None
    ) -> None:
        self._predictor, self.settings, self.live = predictor, settings, live
        self._about = {
            "task": predictor.task,
            "device": predictor.device,
            "precision": predictor.precision,
        }
        self._workers = Workers(predictor.in_flight, settings.queue)
        self._bodies = Budget(settings.most_bytes * 3 // 2)
        self._pictures = Budget(settings.picture_bytes)
        self._reading_header = asyncio.Lock()  # one at a time, since no budget covers that
        self.is_healthy = True  # the device did not fail on the last picture
        camera = live.reader if live else None
        self.metrics = Metrics(self._about, predictor.devices, self._workers, camera)

    async def predict(
        self,
        receive: Callable[[], Awaitable[Upload]],
        threshold: float | None = None,
        draw: bool = False,
        size: int | None = None,
    ) -> Record:
        """`receive` is called only if there is room; otherwise this raises `BusyError`.

        `size` is the most bytes that it will give, if that is known.
        """
        size = self.settings.most_bytes if size is None else size
        # A small body does not wait for slow senders of large ones, nor does one to be refused.
        counted = size if _SMALL_BYTES < size <= self.settings.most_bytes else 0
        with self._workers.place():
            async with self._bodies.holding(counted):
                upload = await receive()
                async with self._reading_header:
                    needed = await asyncio.to_thread(self._bytes_for, upload)
                is_large = needed > _LARGE_BYTES or len(upload.content) > _LARGE_BODY_BYTES
                async with self._pictures.holding(needed):
                    try:
                        return await self._workers.run(
                            self._answer, upload, threshold, draw, is_large
                        )
                    finally:
                        if is_large:
                            memory.give_back()

    async def newest(self, after: int | None = None, draw: bool = False) -> Record | None:
        """The answer for a live frame other than `after`, if one comes soon."""
        deadline = time.monotonic() + LIVE_WAIT_SECONDS
        while self.live and time.monotonic() < deadline:
            frame = self.live.newest
            if frame and frame.index != after and self.live.reader.connected:
                return await asyncio.to_thread(frame.answer, draw)
            await asyncio.sleep(LIVE_POLL_SECONDS)
        return None

    def model(self) -> Record:
        return {
            **self._about,
            "threshold": self._predictor.threshold,
            "has_scores": self._predictor.has_scores,
            "labels": self._predictor.labels,
            "live": self.live.reader.name if self.live else None,
        }

    def _bytes_for(self, upload: Upload) -> int:
        most_pixels = self.settings.most_pixels
        with explained("the picture", most_pixels), opened(upload.content, most_pixels) as image:
            needed, about = bytes_for(image), f"{image.format} of {image.width}×{image.height}"
            if image.format == "PNG":  # its text is compressed too, and may follow the pixels
                needed += min(1000 * len(upload.content), PngImagePlugin.MAX_TEXT_MEMORY)
        if needed > self._pictures.total:
            raise TooLargeError(
                f"this {about} would take {needed / 1e6:.0f} MB to decode, past the limit of "
                f"{self._pictures.total / 1e6:.0f} MB. Send it as an ordinary JPEG, or raise "
                "--max-megapixels."
            )
        return needed

    def _answer(
        self, upload: Upload, threshold: float | None, draw: bool, is_large: bool
    ) -> Record:
        picture = self._predictor.decode_for_network(upload.content, self.settings.most_pixels)
        if is_large:
            memory.give_back()  # what decoding freed, before drawing takes more
        try:
            with self.metrics.predict_seconds.time():
                result = self._predictor.predict(picture, threshold=threshold)
        except DeviceError:
            self.is_healthy = False
            raise
        self.is_healthy = True
        return answer(upload.name, picture, result, draw)
