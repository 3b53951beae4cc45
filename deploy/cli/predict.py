"""`deploy predict`."""

import logging
import signal
import sys
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing, contextmanager, redirect_stdout
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TextIO

import typer

import deploy
from deploy.cli.options import (
    Bits,
    Device,
    Hint,
    Model,
    Precision,
    ReducedDecode,
    Threads,
    Threshold,
    Tune,
    settle_on,
)
from deploy.errors import ConfigError

if TYPE_CHECKING:
    from deploy.pipelines.outcomes import Outcome

log = logging.getLogger(__name__)

Sources = Annotated[
    list[str],
    typer.Argument(
        metavar="SOURCE...",
        help="Pictures, folders, quoted patterns, videos, a camera's number or a stream's URL.",
    ),
]
Tile = Annotated[
    bool, typer.Option("--tile", help="Detect in overlapping tiles, for very large pictures.")
]
TopK = Annotated[int, typer.Option(min=1, help="How many classes a classifier gives.")]
Save = Annotated[
    Path | None,
    typer.Option(metavar="DIR", file_okay=False, help="Write annotated pictures and videos here."),
]
ShardFolder = Annotated[
    Path | None,
    typer.Option(
        metavar="DIR", file_okay=False, help="Write the lines here, 1,000 to a file, not to stdout."
    ),
]
Ray = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Run on a Ray cluster: HOST:PORT, auto or local."),
]


def predict(
    model: Model,
    sources: Sources,
    device: Device = "AUTO",
    threshold: Threshold = None,
    precision: Precision = None,
    hint: Hint = None,
    threads: Threads = None,
    tune: Tune = True,
    tile: Tile = False,
    top_k: TopK = 5,
    save: Save = None,
    shards: ShardFolder = None,
    ray: Ray = None,
    bits: Bits = None,
    reduced_decode: ReducedDecode = False,
) -> None:
    """Print one JSON line for each picture or frame.

    A broken file gets a line with "error", the rest go on, and the exit status is 1.

    Example: deploy predict model.onnx photos/ --save out/
    """
    from deploy.media.sources import is_live

    if len(sources) > 1 and is_live(sources):
        raise ConfigError("a camera or stream never ends, so it must be the only source")
    if ray and save:
        raise ConfigError("--save does not work with --ray. Leave one of them out.")
    settings = {
        "device": device,
        "threshold": threshold,
        "precision": precision,
        "hint": hint or _hint_for(sources),
        "threads": threads,
        "tune": tune,
        "tile": tile,
        "top_k": top_k,
        "bits": bits,
        "reduced_decode": reduced_decode,
    }
    failures = 0
    with _unwinding_on_signals(), ExitStack() as stack:
        write: Callable[[str], None] = partial(_print_line, sys.stdout)
        # Ray prints its warnings, which must not land among the JSON lines.
        stack.enter_context(redirect_stdout(sys.stderr))
        if shards:
            from deploy.pipelines.shards import Shards

            files = Shards(shards)
            stack.callback(files.flush)
            write = files.add
        if ray:
            from deploy.pipelines.distribute import outcomes_on_ray

            done = outcomes_on_ray(ray, model, sources, **settings)
        else:
            done = _outcomes_here(model, sources, save, settings)
        for outcome in stack.enter_context(closing(done)):
            write(outcome.line)
            failures += outcome.failed
    if failures:
        log.error('%d could not be read: see the lines with "error"', failures)
        raise typer.Exit(1)


def _outcomes_here(
    model: str, sources: list[str], save: Path | None, settings: dict[str, Any]
) -> "Generator[Outcome, None, None]":
    from deploy.media.sources import expand
    from deploy.pipelines.outcomes import outcomes

    predictor = deploy.load(model, **settings)
    settle_on(predictor)
    if save:
        from deploy.pipelines.saving import Saver

        # Listed before anything is written, so that no drawing is taken for an input.
        inputs = list(expand(sources))
        with closing(Saver(save, (each for each in inputs if isinstance(each, Path)))) as saver:
            yield from outcomes(predictor, inputs, saver)
    else:
        yield from outcomes(predictor, sources)


def _hint_for(sources: list[str]) -> str:
    from deploy.media.sources import expand, is_live, is_picture_file

    first, *others = islice(expand(sources), 2)
    return "latency" if is_live(first) or (is_picture_file(first) and not others) else "throughput"


def _print_line(output: TextIO, line: str) -> None:
    output.write(line + "\n")
    output.flush()


@contextmanager
def _unwinding_on_signals() -> Iterator[None]:
    """Turn Ctrl-C, SIGTERM and SIGHUP into an exit that finishes open files undisturbed."""
    stops = [signal.SIGINT, signal.SIGTERM]
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup
        stops.append(signal.SIGHUP)

    def unwind(number: int, _: object) -> None:
        for stop in stops:
            signal.signal(stop, signal.SIG_IGN)
        raise SystemExit(128 + number)

    before = {stop: signal.signal(stop, unwind) for stop in stops}
    try:
        yield
    finally:
        for stop, handler in before.items():
            signal.signal(stop, handler)
