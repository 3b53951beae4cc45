"""`deploy serve`."""

import os
import time
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from deploy.cli.listening import WATCH_SECONDS, Host, NoToken, Token, open_service, start_server
from deploy.cli.options import (
    Bits,
    Classes,
    Device,
    Hint,
    Model,
    Orientation,
    Precision,
    ReducedDecode,
    Then,
    Threads,
    Thresholds,
    Tune,
    Watch,
    settle_on,
)
from deploy.cli.process import unwinding_on_signals
from deploy.errors import ConfigError
from deploy.server.settings import ServerSettings
from deploy.support import memory

if TYPE_CHECKING:
    from deploy.server.model import Served

Port = Annotated[int, typer.Option(envvar="DEPLOY_PORT", min=0, max=65535, help="0 picks one.")]
LiveSources = Annotated[
    list[str] | None,
    typer.Option(
        help="A camera's number or a stream's URL to show live. It may be repeated. "
        "Default: DEPLOY_SOURCE."
    ),
]
Queue = Annotated[int, typer.Option(min=0, help="Requests that may wait before the rest get 503.")]
Megabytes = Annotated[int, typer.Option(min=1, help="The largest request body.")]
Megapixels = Annotated[int, typer.Option(min=1, help="The largest picture.")]

MEGA = 1_000_000


def serve(
    model: Model,
    host: Host = "127.0.0.1",
    port: Port = 8000,
    token: Token = None,
    no_token: NoToken = False,
    source: LiveSources = None,
    watch: Watch = False,
    then: Then = None,
    orientation: Orientation = None,
    device: Device = "AUTO",
    threshold: Thresholds = None,
    classes: Classes = None,
    precision: Precision = None,
    hint: Hint = None,
    threads: Threads = None,
    tune: Tune = True,
    queue: Queue = ServerSettings.queue,
    max_megabytes: Megabytes = ServerSettings.most_bytes // MEGA,
    max_megapixels: Megapixels = ServerSettings.most_pixels // MEGA,
    bits: Bits = None,
    reduced_decode: ReducedDecode = False,
) -> None:
    """Answer POST /predict, KServe v2 and DeepStack's route, with a page at / to try it.

    Example: deploy serve model.onnx --port 8000
    """
    from deploy.card.selection import classes_from, thresholds_from
    from deploy.server.model import ModelHolder, Served
    from deploy.server.reloading import Reloader, signature
    from deploy.site.cameras import Camera, Cameras, Watcher
    from deploy.tasks.base.predictor import runner_of

    sources = _named(source or [*filter(None, [os.environ.get("DEPLOY_SOURCE")])])
    settings = ServerSettings(token, no_token, queue, max_megabytes * MEGA, max_megapixels * MEGA)
    thresholds = thresholds_from(threshold or [])
    watched = [Path(each) for each in (model, then, orientation) if each and watch]
    shared: dict[str, Any] = {
        "device": device,
        "precision": precision,
        "threads": threads,
        "tune": tune,
    }

    def load() -> "Served":
        from deploy.loading import load_to_print
        from deploy.pipelines.chain import chain_of

        predictor = load_to_print(
            model,
            threshold=thresholds,
            hint=hint or ("latency" if sources else "throughput"),
            bits=bits,
            reduced_decode=reduced_decode,
            orientation=None if then else orientation,
            **shared,
        )
        predictor.classes = chosen = classes_from(classes or [], predictor.labels)
        by_class = thresholds if isinstance(thresholds, dict) else {}
        chain = chain_of(predictor, [then] if then else [], orientation, **shared)
        return Served.of(predictor, model, [*(chosen or ()), *by_class], chain)

    with ExitStack() as stack:
        server = start_server(stack, host, port, settings)
        first = signature(watched)
        slot = ModelHolder(load())
        settle_on(slot.served.predictor)
        memory.keep_little()
        cameras = stack.enter_context(closing(Cameras(runner_of(slot.served.predictor).at_once)))
        watcher = Watcher(lambda picture: slot.served.predict(picture))
        for name, each in sources.items():
            cameras.add(Camera(name, each, watcher, is_patient=False))
        if watch:
            stack.enter_context(closing(Reloader(slot, load, watched, first)))
        with unwinding_on_signals(0):
            open_service(server, slot, settings, cameras.all)
            while True:
                cameras.check()
                server.check()
                time.sleep(WATCH_SECONDS)


def _named(sources: list[str]) -> dict[str, str]:
    from deploy.media.sources import is_live, name_of

    named: dict[str, str] = {}
    for number, source in enumerate(sources, 1):
        name = name_of(source)
        if not is_live(source):
            raise ConfigError(
                f"--source takes a camera's number or a stream's URL, not {name}. "
                "Use `deploy predict` for files."
            )
        named[f"{name} ({number})" if name in named else name] = source
    return named
