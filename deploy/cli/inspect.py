"""`deploy inspect`."""

import json
import textwrap
from typing import Any

from deploy.cli.options import Json, Model

_MOST_LABELS = 8


def inspect(model: Model, as_json: Json = False) -> None:
    """Show a model's inputs, outputs, card and operators, and what would not convert.

    Example: deploy inspect yolov3_folder
    """
    from deploy.tools.inspect import inspect

    facts = inspect(model)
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
