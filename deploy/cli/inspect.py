"""`deploy inspect`."""

import json
import textwrap
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from deploy.cli.options import Json, Model, Precision, parse_size
from deploy.errors import ConfigError

_MOST_LABELS = 8


def inspect(
    model: Model,
    as_json: Json = False,
    graphs: Annotated[
        Path | None,
        Option(metavar="DIR", help="Also write, as IR, the networks that a device gets."),
    ] = None,
    device: Annotated[
        str | None, Option(metavar="NAME", help="For --graphs. It need not be present.")
    ] = None,
    precision: Precision = None,
    size: Annotated[
        str | None,
        Option(
            metavar="HxW",
            help="For --graphs, the input of an open file. Default: that for a 480x640 picture.",
        ),
    ] = None,
) -> None:
    """Show a model's inputs, outputs, card and operators, and what would not convert.

    Example: deploy inspect yolov3_folder
    """
    from deploy.evaluation.inspection import inspect, write_graphs

    if (device or precision or size) and not graphs:
        raise ConfigError("--device, --precision and --size are for --graphs. Add --graphs DIR.")
    if size and size.strip().lower() == "any":
        raise ConfigError("--graphs writes networks of one size. Give --size HEIGHTxWIDTH.")
    facts = inspect(model)
    if graphs:
        paths = write_graphs(model, graphs, device or "AUTO", precision, parse_size(size))
        facts["graphs"] = list(map(str, paths))
    if as_json:
        print(json.dumps(facts, ensure_ascii=False))
        return
    for title, value in facts.items():
        if title in ("operators", "unsupported"):
            value = [f"{name}\N{NO-BREAK SPACE}×{count}" for name, count in value.items()]
        rows = value.items() if isinstance(value, dict) else [("", value)]
        for place, (name, fact) in enumerate(rows):
            text = f"{name}: {_brief(name, fact)}" if name else _brief(title, fact)
            heading = f"{title if place == 0 else '':13}"
            wrapped = textwrap.fill(
                text,
                100,
                initial_indent=heading,
                subsequent_indent=" " * 15,
                break_long_words=False,
                break_on_hyphens=False,
            )
            print(wrapped.replace("\N{NO-BREAK SPACE}", " "))


def _brief(name: str, fact: Any) -> str:
    if fact in (None, []):
        return "none"
    if name == "labels" and len(fact) > _MOST_LABELS:
        return f"{', '.join(fact[:_MOST_LABELS])}, … ({len(fact)} in all)"
    if name in ("stages", "natives"):
        kinds = [part.get("kind") or part["op"] for part in fact]
        return " → ".join(kinds) if name == "stages" else ", ".join(dict.fromkeys(kinds))
    if isinstance(fact, dict):
        return ", ".join(f"{key}={value}" for key, value in fact.items())
    return ", ".join(map(str, fact)) if isinstance(fact, list | tuple) else str(fact)
