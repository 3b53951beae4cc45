"""What a server does, whichever protocol asks. Its coroutines belong to one event loop."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from PIL import PngImagePlugin

from deploy.card import Origin
from deploy.card.selection import classes_from
from deploy.errors import ConfigError, DeviceError, TooLargeError
from deploy.geometry.scaling import USUAL_PICTURE
from deploy.media.pictures.decoding import Picture, explained, opened
from deploy.media.pictures.memory_use import bytes_for
from deploy.media.sources import Frame
from deploy.pipelines.records import local_time
from deploy.server.memory_budget import Bodies, Body, Budget
from deploy.server.metrics import Metrics
from deploy.server.model import ModelHolder, Served
from deploy.server.options import Options
from deploy.server.responses import answer
from deploy.server.settings import ServerSettings
from deploy.server.workers import Gone, Workers, check_present
from deploy.site.cameras import Camera, Sight
from deploy.site.outputs.dispatch import Dispatch
from deploy.support import memory
from deploy.tasks.base.predictor import runner_of
from deploy.tasks.base.result import Record, Result

LIVE_WAIT_SECONDS = 2
LIVE_POLL_SECONDS = 0.01
# After these, freed memory goes back to the system.
_LARGE_BYTES, _LARGE_BODY_BYTES = 150_000_000, 8_000_000
_PAST_FREE_MEMORY = (
    "this model runs each picture at a size of its own, and this one needs more memory than the "
    "server has free. Send a smaller picture, or serve a model that was exported with --size."
)


@dataclass
class Upload:
    content: bytes
    name: str = "upload"
    options: Options = field(default_factory=Options)
    # Puts the result in a protocol's terms. It runs on a worker, within the budget of memory.
    express: Callable[[Frame, Result, Options], Any] = answer


class Service:
    """With a `dispatch`, its cameras are a site's."""

    def __init__(
        self,
        slot: ModelHolder,
        settings: ServerSettings,
        cameras: Sequence[Camera] = (),
        dispatch: Dispatch | None = None,
    ) -> None:
        self.slot, self.settings, self.dispatch = slot, settings, dispatch
        self._started = local_time(time.time())
        self.cameras = {camera.name: camera for camera in cameras}
        predictor = slot.served.predictor
        self._workers = Workers(predictor.in_flight, runner_of(predictor).at_once, settings.queue)
        self._bodies = Bodies(settings)
        # Usual pictures must not wait for each other, however large the network is.
        usual = predictor.in_flight * slot.served.network_bytes(USUAL_PICTURE)
        self._pictures = Budget(settings.picture_bytes + usual)
        self._reading_header = asyncio.Lock()  # one at a time, since no budget covers that
        self._shown: dict[str, tuple[Sight, Options, asyncio.Future[Record]]] = {}
        self.is_healthy = True  # the device did not fail on the last picture
        self.metrics = Metrics(slot, self._workers, cameras, dispatch)

    async def predict(
        self,
        receive: Callable[[Body], Awaitable[Upload]],
        size: int | None = None,
        hang_up: Callable[[], Awaitable[None]] | None = None,
    ) -> Any:
        """`receive` is called only if there is room; otherwise this raises `BusyError`.

        It reads `size` bytes, if that is known, through the `Body`. The request takes its place
        in the queue only after that. `hang_up` returns when the client has gone.
        """
        self._workers.check_room()
        with self._bodies.holding(size) as body:
            upload = await receive(body)
            gone = asyncio.ensure_future(hang_up()) if hang_up else None
            try:
                async with self._workers.turn(gone):
                    return await self._work_on(upload, gone)
            finally:
                if gone:
                    gone.cancel()

    async def newest(
        self, camera: Camera, after: int | None, options: Options, gone: Gone | None = None
    ) -> Record | None:
        """The answer for a frame other than `after`, if one comes soon."""
        if self.dispatch and options.selects:
            raise ConfigError("a site's cameras take their threshold and classes from its file")
        deadline = time.monotonic() + LIVE_WAIT_SECONDS
        while time.monotonic() < deadline:
            check_present(gone)
            sight = camera.newest
            if sight and sight.frame.index != after and camera.state != "lost":
                # Drawn once however many watch, and not at all if nobody does.
                shown = self._shown.get(camera.name)
                if not (shown and shown[0] is sight and shown[1] == options):
                    job = asyncio.ensure_future(self._show(camera, sight, options))
                    shown = self._shown[camera.name] = sight, options, job
                return await asyncio.shield(shown[2])
            await asyncio.sleep(LIVE_POLL_SECONDS)
        return None

    def model(self) -> Record:
        served = self.slot.served
        runner, origin = runner_of(served.predictor), served.predictor.card.origin
        selection = runner.default_selection
        return {
            **served.about,
            "reload_error": self.slot.reload_error,
            "input_size": served.input_size,
            **(origin.model_dump() if origin else dict.fromkeys(Origin.model_fields)),
            "threshold": served.predictor.threshold,
            "thresholds": selection.in_words(runner.vocabulary),
            "classes": selection.classes and [*map(runner.vocabulary.word_for, selection.classes)],
            "has_scores": runner.has_scores,
            "labels": served.predictor.labels,
            "max_bytes": self.settings.most_bytes,
            "live": next(iter(self.cameras), None),
            "started": self._started,
            "is_site": self.dispatch is not None,
            "cameras": list(map(_about, self.cameras.values())),
        }

    async def _work_on(self, upload: Upload, gone: Gone | None) -> Any:
        async with self._reading_header:
            decoding, network = await self._workers.run(self._bytes_for, upload)
        is_large = decoding > _LARGE_BYTES or len(upload.content) > _LARGE_BODY_BYTES
        async with self._pictures.holding(decoding + network):
            check_present(gone)
            try:
                return await self._workers.run(self._answer, upload, is_large, gone)
            finally:
                if is_large:
                    memory.give_back()

    async def _show(self, camera: Camera, sight: Sight, options: Options) -> Record:
        if options.selects:
            async with self._workers.turn():
                served, picture = self.slot.served, sight.frame.picture
                result = await self._workers.run(self._result, served, picture, options)
            sight = Sight(sight.frame, result)
        draw = partial(camera.watcher.draw, sight)
        return await asyncio.to_thread(answer, sight.frame, sight.result, options, draw)

    def _bytes_for(self, upload: Upload) -> tuple[int, int]:
        """To decode it, and to run the network on it."""
        most_pixels, most_bytes = self.settings.most_pixels, self.settings.picture_bytes
        with explained("the picture", most_pixels), opened(upload.content, most_pixels) as image:
            needed, about = bytes_for(image), f"{image.format} of {image.width}×{image.height}"
            network = self.slot.served.network_bytes((image.height, image.width))
            if image.format == "PNG":  # its text is compressed too, and may follow the pixels
                needed += min(1000 * len(upload.content), PngImagePlugin.MAX_TEXT_MEMORY)
        if needed > most_bytes:
            raise TooLargeError(
                f"this {about} would take {needed / 1e6:.0f} MB to decode, past the limit of "
                f"{most_bytes / 1e6:.0f} MB. Send it as an ordinary JPEG, or raise "
                "--max-megapixels."
            )
        if network > memory.ceiling():
            raise TooLargeError(_PAST_FREE_MEMORY)
        return needed, network

    def _answer(self, upload: Upload, is_large: bool, gone: Gone | None) -> Any:
        served = self.slot.served
        picture = runner_of(served.predictor).decode_for_network(
            upload.content, self.settings.most_pixels
        )
        if isinstance(picture, np.ndarray):
            picture.flags.writeable = False  # so that no result needs a copy of it
        if is_large:
            memory.give_back()  # what decoding freed, before drawing takes more
        check_present(gone)
        result = self._result(served, picture, upload.options)
        check_present(gone)
        return upload.express(Frame(upload.name, picture), result, upload.options)

    def _result(self, served: Served, picture: Picture, options: Options) -> Result:
        classes = classes_from(options.classes, served.predictor.labels)
        try:
            with self.metrics.predict_seconds.time():
                result: Result = served.predict(picture, options.threshold, classes)
        except TooLargeError as error:  # its own remedies are not open to a client
            raise TooLargeError(_PAST_FREE_MEMORY) from error
        except DeviceError:
            self.is_healthy = False
            raise
        self.is_healthy = True
        return result


def _about(camera: Camera) -> Record:
    about = camera.watcher.about()
    # A place's counts stand beside its name. Its sides may have any names, so the rest is apart.
    totals = [{**place["counts"], "name": place["name"]} for place in about["places"]]
    own = {"name": camera.name, "state": camera.state, "age": camera.newest and camera.age}
    return about | own | {"places": totals, "layout": about["places"]}
