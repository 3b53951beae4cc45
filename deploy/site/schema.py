"""The keys of a site's file."""

import os
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveInt,
    ValidationInfo,
    model_validator,
)

from deploy.card.selection import OTHERS
from deploy.errors import ConfigError
from deploy.media import urls
from deploy.media.sources import is_live
from deploy.media.suffixes import VIDEO_SUFFIXES
from deploy.pipelines.tracking.places import Line, Zone
from deploy.pipelines.tracking.tracker import PATIENCE

_SECONDS = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_BYTES = {"kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12}


def _amount(units: dict[str, Any], example: str, text: object) -> float:
    """A bare `keep: 7` could cost a week of evidence, so only 0 may lack its unit."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?)\s*([a-z]*)", str(text).strip().lower())
    if not (match and (match[2] in units or str(text) == "0")):
        raise ValueError(f"give a number with its unit, such as {example}")
    return float(match[1]) * units.get(match[2], 0)


def _not_months(text: object) -> object:
    if re.fullmatch(r"[\d.]+\s*m", str(text).strip().lower()):
        raise ValueError(
            "`m` could mean months or minutes. Write days, such as 30d, or minutes, such as 30min"
        )
    return text


def _beside_site(path: Path, info: ValidationInfo) -> Path:
    assert info.context
    return info.context["folder"] / os.path.expanduser(path)  # noqa: PTH111 (Path's can raise)


def _model(text: str, info: ValidationInfo) -> str:
    return text if urls.is_url(text) else str(_beside_site(Path(text), info))


def _source(text: str, info: ValidationInfo) -> str:
    if is_live(text) or (urls.is_url(text) and urls.suffix(text) in VIDEO_SUFFIXES):
        return text
    path = _beside_site(Path(text), info)
    if path.suffix.lower() in VIDEO_SUFFIXES and os.path.isfile(path):  # noqa: PTH113
        return str(path)
    # A mistyped URL may hold a password.
    what = "it" if re.search("[@=]|//", text) else path
    raise ValueError(f"{what} is no stream's URL, camera's number, or video file that exists")


def _url(schemes: tuple[str, ...], text: str) -> str:
    try:
        parts = urlsplit(text)
        is_good = parts.scheme in schemes and parts.hostname and parts.port != 0
    except ValueError:
        is_good = False
    if not (is_good and re.fullmatch("[!-~]+", text)) or "@" in parts.fragment:
        raise ValueError(
            f"give a URL such as {schemes[0]}://user:password@host:port, with any spaces or "
            "special characters percent-encoded"
        )
    return text


def _drawable(kind: Callable[[str, Any], Line | Zone], points: Any) -> Any:
    try:
        return kind("", points).points.tolist()
    except ConfigError as error:
        raise ValueError(str(error)) from None


def _as_line(line: object) -> object:
    return line if isinstance(line, dict) else {"points": _drawable(Line, line)}


def _as_size(size: object) -> object:
    if not (isinstance(size, list | tuple) and len(size) == 2):
        raise ValueError("give the picture's height and width in pixels, such as [360, 640]")
    return size


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


Seconds = Annotated[float, BeforeValidator(partial(_amount, _SECONDS, "2s, 30min or 7d"))]
Bytes = Annotated[float, BeforeValidator(partial(_amount, _BYTES, "500MB or 2GB")), Field(gt=0)]
Place = Annotated[Path, AfterValidator(_beside_site)]
Name = Annotated[str, Field(min_length=1, max_length=100)]
Model = Annotated[str, AfterValidator(_model)]
Points = list[list[float]]
ClassList = Annotated[list[str], BeforeValidator(_listed), Field(min_length=1)]
Thresholds = Annotated[
    dict[str, Annotated[float, Field(ge=0, le=1)]],
    BeforeValidator(lambda value: value if isinstance(value, dict) else {OTHERS: value}),
]
SeenEvent = Literal["appeared", "crossed", "entered", "exited", "left"]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, hide_input_in_errors=True)

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, fields: Any) -> Any:
        """A key whose lines were all commented out."""
        is_mapping = isinstance(fields, dict)
        return {k: v for k, v in fields.items() if v is not None} if is_mapping else fields


class Choosing(Section):
    classes: ClassList | None = None
    threshold: Thresholds | None = None


class LineSection(Section):
    points: Annotated[Points, BeforeValidator(partial(_drawable, Line))]
    left: Name = "left"
    right: Name = "right"

    @model_validator(mode="after")
    def _has_two_sides(self) -> "LineSection":
        _drawable(partial(Line, left=self.left, right=self.right), self.points)
        return self


class CameraSection(Choosing):
    source: Annotated[str, AfterValidator(_source)]
    size: Annotated[tuple[PositiveInt, PositiveInt], BeforeValidator(_as_size)] | None = None
    lines: dict[Name, Annotated[LineSection, BeforeValidator(_as_line)]] = {}
    zones: dict[Name, Annotated[Points, BeforeValidator(partial(_drawable, Zone))]] = {}
    anchor: Literal["bottom", "centre"] = "bottom"

    def places(self) -> list[Line | Zone]:
        lines = (Line(name, x.points, x.left, x.right) for name, x in self.lines.items())
        return [*lines, *(Zone(*each) for each in self.zones.items())]

    def series(self) -> list[tuple[str, str]]:
        """What is counted: each place's name, with each of its directions."""
        return [(place.name, each) for place in self.places() for each in place.directions]

    @model_validator(mode="after")
    def _counts_apart(self) -> "CameraSection":
        if len(series := self.series()) != len(set(series)):
            raise ValueError("a line with a side named `entered` needs another name than a zone's")
        return self


class SnapshotsSection(Section):
    folder: Place
    keep: Annotated[Seconds, BeforeValidator(_not_months), Field(gt=0)] | None = None
    max_size: Bytes = 1e9
    events: Annotated[list[SeenEvent], BeforeValidator(_listed)] = [
        "appeared",
        "crossed",
        "entered",
    ]


class MqttSection(Section):
    url: Annotated[str, AfterValidator(partial(_url, ("mqtt", "mqtts")))]
    topic: Annotated[str, Field(pattern=r"^[^$+#\x00-\x1f][^+#\x00-\x1f]*$", max_length=200)] = (
        "deploy"
    )
    ca_file: Place | None = None
    discovery: bool = False


class WebhookSection(Section):
    url: Annotated[str, AfterValidator(partial(_url, ("http", "https")))]
    headers: dict[
        Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")],
        Annotated[str, Field(pattern="^[ -~]*$")],
    ] = {}


class SpoolSection(Section):
    file: Place | None = None
    max_events: PositiveInt = 100_000


class RecordSection(Section):
    file: Place | None = None
    max_size: Bytes = 1e9


def _as_section(camera: object) -> object:
    return {"source": camera} if isinstance(camera, str) else camera


class Site(Choosing):
    model: Model
    then: Annotated[list[Model], BeforeValidator(_listed)] = []
    orientation: Model | None = None
    device: str = "AUTO"
    precision: str | None = None
    look_again: Seconds = 2.0
    patience: Seconds = PATIENCE
    cameras: Annotated[
        dict[Name, Annotated[CameraSection, BeforeValidator(_as_section)]], Field(min_length=1)
    ]
    snapshots: SnapshotsSection | None = None
    mqtt: MqttSection | None = None
    webhook: WebhookSection | None = None
    spool: SpoolSection = SpoolSection()
    record: RecordSection = RecordSection()
