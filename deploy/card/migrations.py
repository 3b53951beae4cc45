"""Each older version of the card, as the next one."""

from collections.abc import Callable
from typing import Any

from deploy.card.readouts import readout_of

Fields = dict[str, Any]


def _from_version_1(fields: Fields) -> Fields:
    """All tasks shared one readout, and only a stage with heads was known to span its canvas."""
    if "readout" in fields:
        own = readout_of(fields.get("task")).model_fields
        readout = {key: value for key, value in fields["readout"].items() if key in own}
        has_heads = any(stage.get("heads") for stage in fields["stages"])
        fields["readout"] = readout | {"spans_canvas": has_heads}
    return fields | {"version": 2}


def _from_version_2(fields: Fields) -> Fields:
    """Version 3 only added: an origin, parts of readouts, and what an open size needs."""
    return fields | {"version": 3}


_STEPS: dict[int, Callable[[Fields], Fields]] = {1: _from_version_1, 2: _from_version_2}


def migrated(fields: Fields) -> Fields:
    while step := _STEPS.get(fields["version"]):
        fields = step(fields)
    return fields
