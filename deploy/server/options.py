"""What a client may ask for, under whichever protocol."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from pydantic import TypeAdapter, ValidationError

from deploy.card.selection import Threshold, thresholds_from
from deploy.errors import ConfigError

Fields = Iterable[tuple[str, str]]

_KNOWN = ("threshold", "classes", "draw", "mask")
# Names that plainly mean an option. Any other, such as a cache-buster, passes.
_MISNAMED = {
    "conf confidence conf_thres conf_threshold confidence_threshold min_confidence min_score "
    "score_threshold thresh thresholds": "is called `threshold` here",
    "class class_ids class_names": "is called `classes` here",
    "masks": "is called `mask` here",
    "iou iou_thres iou_threshold nms nms_threshold": (
        "cannot be set for a request, since NMS is fixed at export. Use `threshold` or `classes`"
    ),
    "tile tiles": "cannot be set for a request. Use `deploy predict --tile`",
    "imgsz": "cannot be set for a request. Use `deploy export --size`",
    "top_k topk max_det": "cannot be set for a request. `threshold` cuts the list",
}


@dataclass
class Options:
    threshold: Threshold | None = None
    classes: list[str] = field(default_factory=list)  # as typed
    draw: bool = False
    mask: bool = False

    @property
    def selects(self) -> bool:
        return self.threshold is not None or bool(self.classes)

    @classmethod
    def of(cls, fields: Fields) -> "Options":
        """Of a repeated option, the later counts. A blank one, as forms send, is left out."""
        given: dict[str, list[str]] = {name: [] for name in _KNOWN}
        for name, value in fields:
            if name not in given:
                _refuse_if_misnamed(name)
            elif value.strip():
                given[name].append(value)
        switches = (_is_on(name, given[name]) for name in ("draw", "mask"))
        return cls(thresholds_from(given["threshold"]), given["classes"], *switches)


def _refuse_if_misnamed(name: str) -> None:
    plain = name.lower().replace("-", "_")
    if plain in _KNOWN:
        raise ConfigError(f"`{name}` is called `{plain}` here")
    for names, advice in _MISNAMED.items():
        if plain in names.split():
            raise ConfigError(f"`{name}` {advice}")


def _is_on(name: str, values: list[str]) -> bool:
    try:
        return TypeAdapter(bool).validate_python(values[-1]) if values else False
    except ValidationError:
        raise ConfigError(f"{name} must be true or false") from None
