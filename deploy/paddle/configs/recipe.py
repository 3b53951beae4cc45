"""What a config says about a model, gathered step by step."""

import logging
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PositiveInt, ValidationError, validate_call

from deploy.card import Interpolation, Preprocess, Size, Suppression, Task, first_problem
from deploy.errors import ConfigError

log = logging.getLogger(__name__)

IMAGENET_MEAN = [0.485, 0.456, 0.406]
IMAGENET_STD = [0.229, 0.224, 0.225]
OPENCV_CODES: list[Interpolation] = ["nearest", "linear", "cubic", "area", "lanczos"]
_INTERPOLATIONS: dict[str, Interpolation] = {
    **{name: name for name in OPENCV_CODES},
    **{str(code): name for code, name in enumerate(OPENCV_CODES)},
    "bilinear": "linear", "bicubic": "cubic", "lanczos4": "lanczos",
}  # fmt: skip


def _number(value: Any) -> Any:
    """Read text such as `1.0/255.0`."""
    if isinstance(value, str) and "/" in value:
        top, _, bottom = value.partition("/")
        if not float(bottom):
            raise ValueError("division by zero")
        return float(top) / float(bottom)
    return value


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _paired(value: Any) -> Any:
    return _listed(value) * 2 if len(_listed(value)) == 1 else value


Number = Annotated[float, Field(allow_inf_nan=False), BeforeValidator(_number)]
Channels = Annotated[list[Number], Field(min_length=1), BeforeValidator(_listed)]
Pair = Annotated[tuple[PositiveInt, PositiveInt], BeforeValidator(_paired)]
Resampling = Annotated[
    Interpolation, BeforeValidator(lambda name: _INTERPOLATIONS.get(str(name).lower(), name))
]
Step = Callable[..., None]


@dataclass
class Recipe:
    task: Task
    labels: list[str] = field(default_factory=list)
    size: Size | None = None
    size_is_a_guess: bool = False  # a preset's size gives way to one that the graph declares
    fit: Literal["stretch", "pad", "crop"] | None = None
    short_side: int | None = None
    long_side: int | None = None
    crop_from: Size | None = None
    stride: int = 1
    interpolation: Interpolation = "linear"
    resize_by_factors: bool = False
    resize_floats: bool = False
    colour: Literal["RGB", "BGR", "GREY"] = "RGB"
    mean: list[float] = field(default_factory=lambda: [0.0] * 3)
    std: list[float] = field(default_factory=lambda: [1.0] * 3)
    pad_value: list[float] | None = None
    multi_label: bool = False
    unit_length: bool = False
    suppression: Suppression | None = None  # for a detector exported without NMS

    def apply(self, steps: Mapping[str, Step], name: object, arguments: Any) -> None:
        """Run one step. Its function's signature is its schema."""
        if not isinstance(name, str) or name not in steps:
            raise ConfigError(
                f"the step {name} is not supported (known: {', '.join(steps)}). "
                "Describe the pre-processing in a file of your own and pass it with --config."
            )
        if not isinstance(arguments or {}, dict):
            raise ConfigError(f"the step {name} should hold settings, not {arguments!r}")
        settings = {str(key): value for key, value in (arguments or {}).items()}
        step = steps[name]
        try:
            validate_call(config={"arbitrary_types_allowed": True})(step)(self, **settings)
        except ValidationError as error:
            raise ConfigError(f"the step {name}: {first_problem(error)}") from error

    def stretch(self, size: Size, interpolation: Interpolation) -> None:
        if self._is_first_resize(size):
            self.fit, self.size, self.interpolation = "stretch", size, interpolation

    def keep_ratio(self, short: int | None, long: int | None, interpolation: Interpolation) -> None:
        """Scale so that the short side reaches `short`, unless the long one would pass `long`."""
        if self.size:
            factor = min(
                Fraction(limit, side)
                for limit, side in zip((short, long), sorted(self.size), strict=True)
                if limit
            )
            self._is_first_resize((round(self.size[0] * factor), round(self.size[1] * factor)))
        elif self._is_first_resize(None):
            self.fit, self.interpolation = "pad", interpolation
            self.short_side, self.long_side = short, long

    def _is_first_resize(self, size: Size | None) -> bool:
        """PaddleX repeats its resize in a model of fixed shape. Merge that with the first."""
        if self.fit is None:
            return True
        if size is None or self.size is None or self.fit == "crop":
            raise ConfigError("it resizes twice, which is not supported. Keep one resize step.")
        if size != self.size:
            log.warning("The config resizes twice; pictures are resized once, to %d×%d.", *size)
            self.size, self.short_side, self.long_side = size, None, None
        return False

    def crop(self, size: Size) -> None:
        if self.fit is None:
            raise ConfigError("it crops without resizing first, which is not supported")
        source = self.size or (self.short_side or 0,) * 2
        if source[0] < size[0] or source[1] < size[1]:
            raise ConfigError(f"it crops {size[0]}×{size[1]} from a picture that can be smaller")
        self.fit, self.crop_from, self.size = "crop", self.size, size

    def pad(self, value: list[float], size: Size | None = None, stride: int = 1) -> None:
        """Pad at the right and the bottom, with a value in the units reached so far."""
        self.stride = max(self.stride, stride)
        if self.fit in ("stretch", "crop") and self.size:
            if (size or self.size) == self.size == self._rounded(self.size):
                return
            raise ConfigError("it pads a picture of fixed size, which is not supported")
        self.fit, self.size = "pad", size or self.size
        if self.pad_value is None:
            self.pad_value = self._in_grey_levels(value)

    def normalise(self, mean: list[float], std: list[float]) -> None:
        if not all(std):
            raise ConfigError("it divides by a deviation or a range of 0")
        self.mean = self._in_grey_levels(mean)
        self.std = [a * b for a, b in zip(self.std, _per_channel(std), strict=True)]

    def scale(self, factor: float) -> None:
        self.normalise([0.0], [1 / factor if factor else 0.0])

    def swap_red_and_blue(self) -> None:
        self.colour = "BGR" if self.colour == "RGB" else "RGB"
        self.mean, self.std = self.mean[::-1], self.std[::-1]
        self.pad_value = self.pad_value and self.pad_value[::-1]

    def _in_grey_levels(self, values: list[float]) -> list[float]:
        return [
            m + v * s for m, v, s in zip(self.mean, _per_channel(values), self.std, strict=True)
        ]

    def _rounded(self, size: Size) -> Size:
        height, width = (math.ceil(side / self.stride) * self.stride for side in size)
        return height, width

    def default_size(self) -> Size | None:
        if self.size is None and self.long_side:
            return self._rounded((self.short_side or self.long_side, self.long_side))
        return self.size and self._rounded(self.size)

    def preprocess(self, size: Size, layout: Literal["NCHW", "NHWC"], channels: int) -> Preprocess:
        short, long, crop_from = self.short_side, self.long_side, self.crop_from
        if self.fit == "crop" and self.size:
            # Another size keeps the share of the picture that the crop shows.
            zoom = size[0] / self.size[0], size[1] / self.size[1]
            short, long = short and round(short * max(zoom)), None
            if crop_from:
                crop_from = round(crop_from[0] * zoom[0]), round(crop_from[1] * zoom[1])
        elif size != self.default_size():
            short = long = None
        return Preprocess(
            size=size,
            fit=self.fit or "stretch",
            short_side=short,
            long_side=long,
            crop_from=crop_from,
            interpolation=self.interpolation,
            resize_by_factors=self.resize_by_factors,
            resize_floats=self.resize_floats,
            colour="GREY" if channels == 1 else self.colour,
            layout=layout,
            mean=self.mean[:channels],
            std=self.std[:channels],
            pad_value=(self.pad_value or self.mean)[:channels],
        )


def _per_channel(values: list[float]) -> list[float]:
    if len(values) not in (1, 3):
        raise ConfigError(f"{values} should hold one value, or one for each of three channels")
    return values * (3 // len(values))


def apply_typed(recipe: Recipe, steps: Mapping[str, Step], entries: list[dict[str, Any]]) -> None:
    """Steps written as `- {type: Name, setting: value}`."""
    for entry in entries:
        recipe.apply(steps, entry.get("type"), {k: v for k, v in entry.items() if k != "type"})


def apply_named(recipe: Recipe, steps: Mapping[str, Step], entries: list[dict[str, Any]]) -> None:
    """Steps written as `- Name: {setting: value}`."""
    for entry in entries:
        for name, arguments in entry.items():
            recipe.apply(steps, name, arguments)


def no_effect(recipe: Recipe, **_: Any) -> None:
    """A step that only decodes, or moves the channels first."""
