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
    """A table of boxes and scores is YOLOv8's, in which a box has one class. The rest was added."""
    for stage in fields.get("stages", ()):
        if (layout := stage.get("layout")) is not None and len(stage["inputs"]) == 1:
            layout["best_class_only"] = not layout.get("has_objectness")
    return fields | {"version": 3}


_STEPS: dict[int, Callable[[Fields], Fields]] = {1: _from_version_1, 2: _from_version_2}


def migrated(fields: Fields) -> Fields:
    while step := _STEPS.get(fields["version"]):
        fields = step(fields)
    return fields
