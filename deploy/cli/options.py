"""Arguments that several commands share, and the ways in which they print."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from deploy.errors import ConfigError
from deploy.support.process import leave_cores_to

if TYPE_CHECKING:
    from deploy.tasks.base.predictor import Predictor

log = logging.getLogger(__name__)

Model = Annotated[
    str, Argument(metavar="MODEL", help="An exported file, a Paddle folder, or hf://owner/name.")
]
Device = Annotated[
    str,
    Option(
        metavar="NAME",
        help="CPU, GPU, GPU.1, NPU, a list such as GPU,CPU, or AUTO, which heeds DEPLOY_DEVICE.",
    ),
]
Threshold = Annotated[
    float | None,
    Option(
        metavar="T",
        help="Least score, from 0 to 1. Default: the config's, or 0.5; 0 for classifiers.",
    ),
]
Thresholds = Annotated[
    list[str] | None,
    Option(
        "--threshold",
        metavar="T|NAME=T",
        help="Least score, from 0 to 1, for all classes or for one. It may be repeated. "
        "Default: the config's, or 0.5; 0 for classifiers.",
    ),
]
Classes = Annotated[
    list[str] | None, Option(metavar="A,B", help="Give only these classes, by name or number.")
]
Precision = Annotated[
    str | None, Option(metavar="P", help="f32, f16 or bf16. Default: f32 on a CPU, else f16.")
]
Hint = Annotated[str | None, Option(metavar="H", help="latency or throughput.")]
Threads = Annotated[int | None, Option(metavar="N", help="CPU threads. Default: all usable cores.")]
Tune = Annotated[bool, Option(help="Give the layers faster forms at the first load.")]
Bits = Annotated[
    int | None,
    Option(metavar="N", min=8, max=16, help="How many bits a camera uses in its 16-bit pictures."),
]
ReducedDecode = Annotated[
    bool,
    Option(
        "--reduced-decode",
        help="Decode large JPEGs smaller: faster, with slightly other results.",
    ),
]
Json = Annotated[bool, Option("--json", help="Print JSON in place of a table.")]
Images = Annotated[Path, Option(metavar="DIR", help="A folder of pictures.")]
Annotations = Annotated[
    Path | None,
    Option(
        metavar="PATH",
        help="COCO JSON; a folder of VOC XML, LabelMe JSON, YOLO or DOTA text, or masks; or "
        "a classifier's list.",
    ),
]
Then = Annotated[
    str | None,
    Option(metavar="MODEL", help="Run this on each box: to classify it, or read its text."),
]
Orientation = Annotated[
    str | None, Option(metavar="MODEL", help="For a recogniser: turn lines that are upside down.")
]
Watch = Annotated[bool, Option("--watch", help="Swap the model when its file is replaced.")]


def settle_on(predictor: "Predictor[Any]") -> None:
    """Say what runs, and set the process up for it."""
    from deploy.backend.devices.precisions import has_f32

    leave_cores_to(predictor.device)
    working = [use for use in predictor.devices if use.failure is None]
    places = " and ".join(f"{use.name} in {use.precision}" for use in working)
    sentences = [f"Running on {places} ({predictor.device_reason})."]
    for use in working:
        if use.deviation is not None and use.precision != "f32":
            sentences.append(
                f"{use.name} passed a check against f32, with its scores {use.deviation:.1%} off."
            )
    if any(use.precision in ("f16", "bf16") for use in working):
        can_stay = all(has_f32(use.name) for use in working)
        flags = "--precision f32" if can_stay else "--device CPU --precision f32"
        sentences.append(f"{flags} gives Paddle's own answers.")
    log.info("%s", " ".join(sentences))


def parse_size(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    match = re.fullmatch(r"\s*(\d+)\s*(?:[xX×*,]\s*(\d+)\s*)?", text)
    if not match:
        raise ConfigError(f"--size takes HEIGHTxWIDTH, such as 416x640, or any, not {text!r}")
    return int(match[1]), int(match[2] or match[1])


def print_table(rows: Sequence[Sequence[object]]) -> None:
    """The first row is the heading. The first column is set left, and the others right."""
    cells = [["-" if cell is None else str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for first, *rest in cells:
        print(first.ljust(widths[0]), *map(str.rjust, rest, widths[1:]), sep="  ")
