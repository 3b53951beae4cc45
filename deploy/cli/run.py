"""`deploy run`."""

import os
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from deploy.cli.listening import WATCH_SECONDS, Host, NoToken, Token, open_service, start_server
from deploy.cli.options import Precision, Threads, Tune, Watch, settle_on
from deploy.cli.process import unwinding_on_signals
from deploy.errors import ConfigError
from deploy.server.settings import ServerSettings
from deploy.support import memory

if TYPE_CHECKING:
    from deploy.site.schema import Site

SiteFile = Annotated[Path, typer.Argument(metavar="SITE.yml", help="As in configs/site/shop.yml.")]
Check = Annotated[
    bool, typer.Option("--check", help="Only check the file, and save a still from each camera.")
]
Stay = Annotated[
    bool, typer.Option("--stay", help="Keep the page up after the recordings have ended.")
]
Resend = Annotated[
    bool, typer.Option("--resend", help="Also send the events that a receiver refused, again.")
]
Stills = Annotated[
    Path | None,
    typer.Option(metavar="DIR", file_okay=False, help="For those stills. Default: SITE-check/."),
]
Port = Annotated[
    int | None, typer.Option(min=0, max=65535, help="Serve the page and the metrics here.")
]
Device = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="CPU, GPU, NPU or a list. Default: the file's, or AUTO."),
]


def run(
    site_file: SiteFile,
    check: Check = False,
    save: Stills = None,
    port: Port = None,
    host: Host = "127.0.0.1",
    token: Token = None,
    no_token: NoToken = False,
    device: Device = None,
    precision: Precision = None,
    threads: Threads = None,
    tune: Tune = True,
    stay: Stay = False,
    resend: Resend = False,
    watch: Watch = False,
) -> None:
    """Watch several cameras, and print one JSON line for each event.

    It ends when every source is a file that has ended.

    Example: deploy run shop.yml --port 8000
    """
    from deploy.server.model import ModelHolder, Served
    from deploy.server.reloading import Reloader, signature
    from deploy.site.config import read_site
    from deploy.site.outputs.dispatch import Dispatch
    from deploy.site.running import is_of_files, load_models, named_classes, running, swap_model

    if save and not check:
        raise ConfigError(
            "--save is for the stills of --check. For pictures of events, see `snapshots`."
        )
    if stay and port is None:
        raise ConfigError("--stay keeps the page up, so it needs --port")
    site = read_site(site_file)
    if resend and (check or not (site.webhook or site.mqtt)):
        raise ConfigError("--resend needs a site with a receiver, and --check contacts none")
    given = {
        "device": device,
        "precision": precision,
        "threads": threads,
        "tune": tune and not check,
    }
    loading = {name: value for name, value in given.items() if value is not None}
    if check:
        return _check(site, loading, save or site_file.with_name(f"{site_file.stem}-check"))

    def load() -> Served:
        detector, chain = load_models(site, **loading)
        return Served.of(detector, site.model, named_classes(site), chain)

    settings = ServerSettings(token, no_token)
    watched = [Path(x) for x in (site.model, *site.then, site.orientation) if x and watch]
    with unwinding_on_signals(0), ExitStack() as stack:
        server = None if port is None else start_server(stack, host, port, settings)
        dispatch = Dispatch(site, _line_writer(), is_of_files(site), resend)
        stack.callback(dispatch.close)
        first, slot = signature(watched), ModelHolder(load())
        settle_on(slot.served.predictor)
        memory.keep_little()
        cameras = stack.enter_context(
            running(site, slot.served.predictor, slot.served.chain, dispatch)
        )
        if watch:
            reloader = Reloader(
                slot,
                load,
                watched,
                first,
                lambda new: swap_model(cameras, new.predictor, new.chain),
            )
            stack.enter_context(closing(reloader))
        if server:
            open_service(server, slot, settings, cameras.all, dispatch)
        while stay or cameras.are_running:
            cameras.check()
            dispatch.check()
            if server:
                server.check()
            time.sleep(WATCH_SECONDS)
        cameras.check()
    dispatch.check()
    raise typer.Exit(any(camera.is_damaged for camera in cameras.all))


def _check(site: "Site", loading: dict[str, Any], folder: Path) -> None:
    from deploy.pipelines.records import json_line
    from deploy.site.outputs.dispatch import receivers_of
    from deploy.site.running import load_models
    from deploy.site.stills import save_stills

    receivers_of(site)
    load_models(site, **loading)
    records = list(save_stills(site, folder))
    print(*map(json_line, records), sep="\n")
    raise typer.Exit(any("error" in record for record in records))


def _line_writer() -> Callable[[str], None]:
    """Past Python's buffer, whose lock a thread that is stuck on a full pipe would keep at exit."""
    handle = sys.stdout.fileno()

    def write(line: str) -> None:
        rest = f"{line}\n".encode()
        while rest:
            rest = rest[os.write(handle, rest) :]

    return write
