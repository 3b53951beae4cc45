"""`deploy predict`."""

import logging
import os
import sys
from collections.abc import Callable
from contextlib import ExitStack, closing, redirect_stdout
from enum import Enum
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TextIO

import typer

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
    settle_on,
)
from deploy.cli.process import unwinding_on_signals
from deploy.errors import ConfigError
from deploy.support.wording import counted

if TYPE_CHECKING:
    from deploy.pipelines.batch.job import Job

log = logging.getLogger(__name__)

Sources = Annotated[
    list[str],
    typer.Argument(
        metavar="SOURCE...",
        help="Pictures, folders, quoted patterns, videos, a camera's number or a stream's URL.",
    ),
]
Tile = Annotated[
    bool, typer.Option("--tile", help="Detect or segment a large picture in overlapping tiles.")
]
Regions = Annotated[
    bool, typer.Option("--regions", help="Give a segmenter's connected regions, as objects.")
]
MinArea = Annotated[int, typer.Option(metavar="PIXELS", min=0, help="Leave out smaller regions.")]
TopK = Annotated[
    int | None, typer.Option(min=1, help="How many classes a classifier gives. Default: 5.")
]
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


class Format(str, Enum):
    jsonl = "jsonl"
    csv = "csv"
    coco = "coco"
    text = "text"


Form = Annotated[
    Format, typer.Option("--format", help="A line a picture, a row a result, a data set, or text.")
]
Resume = Annotated[bool, typer.Option("--resume", help="Go on where the run in --shards stopped.")]
Track = Annotated[bool, typer.Option("--track", help="Number the objects from frame to frame.")]
SaveCrops = Annotated[
    Path | None,
    typer.Option(metavar="DIR", file_okay=False, help="Write each box's pixels here, by class."),
]
Segment = Annotated[
    float | None,
    typer.Option(metavar="SECONDS", help="Cut saved video into files, named by their start."),
]
Ray = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Run on a Ray cluster: HOST:PORT, auto or local."),
]


def predict(
    model: Model,
    sources: Sources,
    device: Device = "AUTO",
    threshold: Thresholds = None,
    classes: Classes = None,
    precision: Precision = None,
    hint: Hint = None,
    threads: Threads = None,
    tune: Tune = True,
    tile: Tile = False,
    top_k: TopK = None,
    regions: Regions = False,
    min_area: MinArea = 0,
    form: Form = Format.jsonl,
    track: Track = False,
    then: Then = None,
    orientation: Orientation = None,
    save: Save = None,
    save_crops: SaveCrops = None,
    segment: Segment = None,
    shards: ShardFolder = None,
    resume: Resume = False,
    ray: Ray = None,
    bits: Bits = None,
    reduced_decode: ReducedDecode = False,
) -> None:
    """Print one JSON line for each picture or frame.

    A broken file gets a line with "error", the rest go on, and the exit status is 1.

    Example: deploy predict model.onnx photos/ --save out/
    """
    from deploy.card.selection import thresholds_from
    from deploy.media.sources import is_live
    from deploy.pipelines.batch.job import Job

    if len(sources) > 1 and is_live(sources):
        raise ConfigError(
            "a camera or stream never ends, so it must be the only source. For several, use "
            "`deploy run`."
        )
    for flag, is_given in {"--save": save, "--save-crops": save_crops, "--track": track}.items():
        if ray and is_given:
            raise ConfigError(f"{flag} does not work with --ray. Leave one of them out.")
    if shards and form != Format.jsonl:
        raise ConfigError("--shards holds JSON lines. Leave out --format, or --shards.")
    if form == Format.coco and is_live(sources):
        raise ConfigError("--format coco is written at the end, and a camera or stream has none")
    if resume and not shards:
        raise ConfigError("--resume needs --shards, which says where the earlier run stopped")
    if segment is not None and not (save and segment > 0):
        raise ConfigError("--segment takes a number of seconds above 0, and needs --save")
    if min_area and not regions:
        raise ConfigError("--min-area is for --regions. Add that flag.")
    settings = {
        "device": device,
        "threshold": thresholds_from(threshold or []),
        "precision": precision,
        "hint": hint
        or ("latency" if is_live(sources) or _is_one_picture(sources) else "throughput"),
        "threads": threads,
        "tune": tune,
        "tile": tile,
        "top_k": top_k,
        "bits": bits,
        "reduced_decode": reduced_decode,
    }
    job = Job(model, settings, classes or [], then, track, save, save_crops, segment)
    job.orientation, job.min_area = orientation, min_area if regions else None
    failures, rest = 0, list[Any](sources)
    with unwinding_on_signals(), ExitStack() as stack:
        write: Callable[[str], None] = partial(_print_line, sys.stdout)
        # Ray prints its warnings, which must not land among the JSON lines.
        stack.enter_context(redirect_stdout(sys.stderr))
        if shards:
            write, rest = _to_shards(shards, resume, job, sources, stack)
        if ray:
            from deploy.pipelines.batch.on_ray import records_on_ray

            done = records_on_ray(ray, job, rest)
        else:
            settle_on(job.load())
            done = job.records(rest)
        add = _formatted(form, write, job, sources, stack)
        for record in stack.enter_context(closing(done)):
            add(record)
            failures += "error" in record
    if failures:
        where = 'the lines with "error"' if form == Format.jsonl else "the messages above"
        log.error("%s could not be read: see %s", counted(failures, "input"), where)
        raise typer.Exit(1)


def _to_shards(
    folder: Path, resumes: bool, job: "Job", sources: list[str], stack: ExitStack
) -> tuple[Callable[[str], None], list[Any]]:
    """What writes a line, and the sources that are left to do."""
    from deploy.media.sources import is_live
    from deploy.pipelines.batch.resuming import Manifest, Progress
    from deploy.pipelines.batch.shards import Shards

    shards, manifest = Shards(folder, resumes=resumes), Manifest.of(job, sources, folder)
    shards.before_first_line = partial(manifest.write, folder)
    stack.callback(shards.flush)
    if not resumes:
        return shards.add, sources
    before = Progress(folder, manifest)
    job.last_track = before.last_track
    if is_live(sources):
        return shards.add, sources
    (rest, job.after), job.saved_before = before.rest_of(sources), before.saved
    return shards.add, rest


def _formatted(
    form: Format, write: Callable[[str], None], job: "Job", sources: list[str], stack: ExitStack
) -> Callable[[dict[str, Any]], None]:
    from deploy.backend.model_file import ModelFile
    from deploy.loading import exported
    from deploy.pipelines.records import json_line

    if form == Format.jsonl:
        return lambda record: write(json_line(record))
    from deploy.pipelines.batch.formats import CocoSet, CsvLines, PlainText
    from deploy.tasks import runner_class

    writer: CocoSet | CsvLines | PlainText = CsvLines(write)
    if form == Format.text:
        task = ModelFile(exported(job.then or job.model)).usable_card().task
        if not runner_class(str(task)).gives_text:
            raise ConfigError("--format text needs a text recogniser, as in --then rec.onnx")
        writer = PlainText(write, has_headings=not _is_one_picture(sources))
    if form == Format.coco:
        is_one_folder = len(sources) == 1 and os.path.isdir(sources[0])  # noqa: PTH112
        card = ModelFile(exported(job.model)).usable_card()
        folder = Path(sources[0]) if is_one_folder else None
        writer = CocoSet(write, card, folder, of_regions=job.min_area is not None)
    stack.callback(writer.flush)
    return writer.add


def _is_one_picture(sources: list[str]) -> bool:
    from deploy.media.sources import expand, is_picture_file

    first, *others = islice(expand(sources), 2)
    return is_picture_file(first) and not others


def _print_line(output: TextIO, line: str) -> None:
    output.write(line + "\n")
    output.flush()
