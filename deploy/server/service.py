"""What a server does, whichever protocol asks. Its coroutines belong to one event loop."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from deploy.errors import DeviceError
from deploy.server.answers import answer
from deploy.server.live_view import LiveView
from deploy.server.metrics import Metrics
from deploy.server.settings import Settings
from deploy.server.workers import Workers
from deploy.tasks.base.predictor import Predictor
from deploy.tasks.base.result import Record

LIVE_WAIT_SECONDS = 2
LIVE_POLL_SECONDS = 0.01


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
        self.is_healthy = True  # the device did not fail on the last picture
        camera = live.reader if live else None
        self.metrics = Metrics(self._about, predictor.devices, self._workers, camera)

    async def predict(
        self,
        receive: Callable[[], Awaitable[Upload]],
        threshold: float | None = None,
        draw: bool = False,
    ) -> Record:
        """`receive` is called only if there is room; otherwise this raises `BusyError`."""
        with self._workers.place():
            return await self._workers.run(self._answer, await receive(), threshold, draw)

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

    def _answer(self, upload: Upload, threshold: float | None, draw: bool) -> Record:
        picture = self._predictor.decode(upload.content, self.settings.most_pixels)
        try:
            with self.metrics.predict_seconds.time():
                result = self._predictor.predict(picture, threshold=threshold)
        except DeviceError:
            self.is_healthy = False
            raise
        self.is_healthy = True
        return answer(upload.name, picture, result, draw)
