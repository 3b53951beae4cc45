"""This project's own config layout, which the presets use."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveFloat,
    PositiveInt,
)

from deploy.card import Colour, Fitting, Role, Task
from deploy.card.selection import OTHERS
from deploy.converter.configs import paddleocr
from deploy.converter.configs.coco import COCO
from deploy.converter.configs.recipe import OutputsName, Recipe
from deploy.converter.configs.transforms import Channels, Number, Pair, Resampling, Share
from deploy.errors import ConfigError

_LETTERBOX_GREY = 114.0
_WHITE_BETWEEN_UNITS = 16  # as many times above 1 as it is below 255
_DETECTOR_KEYS = ("outputs", "anchors", "keypoints", "nms_threshold")
_TRACING_KEYS = ("pixel_threshold", "unclip")
# PaddleOCR's, for the keys that a config of these tasks leaves out.
_DEFAULTS: dict[object, dict[str, Any]] = {
    "text_detection": {
        "colour": "BGR",
        "mean": [0.485, 0.456, 0.406],
        "std": [0.229, 0.224, 0.225],
        "labels": ["text"],
    },
    "text_recognition": {
        "colour": "BGR",
        "mean": 0.5,
        "std": 0.5,
        "size": [48, 320],
        "fit": "line",
    },
}
_TEXT_BOX_THRESHOLD = 0.6


def _flat(anchors: Any) -> Any:
    """Widths and heights may be typed in pairs."""
    is_paired = isinstance(anchors, list) and all(isinstance(x, list) for x in anchors)
    return [side for pair in anchors for side in pair] if is_paired else anchors


def _whole_pairs(sides: list[float]) -> list[float]:
    if not sides or len(sides) % 2:
        raise ValueError("each anchor needs a width and a height")
    return sides


_Anchors = Annotated[list[PositiveFloat], BeforeValidator(_flat), AfterValidator(_whole_pairs)]
_Thresholds = Annotated[
    dict[str, Share], BeforeValidator(lambda x: x if isinstance(x, dict) else {OTHERS: x})
]


class _OwnConfig(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    task: Task | None = None
    size: Pair | None = None
    fit: Literal["stretch", "pad", "letterbox", "crop", "warp", "line"] | None = None
    short_side: PositiveInt | None = None
    max_side: PositiveInt | None = None
    multiple: PositiveInt | None = None
    interpolation: Resampling = "linear"
    rounding: Literal["nearest", "down"] = "nearest"
    colour: Colour = "RGB"
    scale: Number = 1 / 255
    mean: Channels = [0.0]
    std: Channels = [1.0]
    pad_value: Channels | None = None
    multi_label: bool = False
    labels: Annotated[list[str] | None, BeforeValidator(lambda x: COCO if x == "coco" else x)] = (
        None
    )
    threshold: _Thresholds | None = None
    inputs: dict[str, Role] = {}
    outputs: OutputsName | None = None
    anchors: list[_Anchors] = []
    keypoints: tuple[PositiveInt, Annotated[int, Field(ge=2, le=3)]] | None = None
    nms_threshold: Share | None = None
    pixel_threshold: Share | None = None
    unclip: PositiveFloat | None = None


def is_its_layout(fields: dict[str, Any]) -> bool:
    """A config that names no task is in this layout if all its keys are."""
    return bool(fields) and fields.keys() <= _OwnConfig.model_fields.keys()


def read(fields: dict[str, Any], folder: Path) -> Recipe:
    file = _OwnConfig.model_validate(_DEFAULTS.get(str(fields.get("task")), {}) | fields)
    tracing = {key: x for key in _TRACING_KEYS if (x := getattr(file, key)) is not None}
    if tracing and file.task != "text_detection":
        raise ConfigError(f"{next(iter(tracing))} is for `task: text_detection`")
    for_detector = [key for key in _DETECTOR_KEYS if getattr(file, key) not in (None, [])]
    if for_detector and file.task not in (None, "detection"):
        raise ConfigError(f"{for_detector[0]} is for detection, not {file.task}")
    if file.anchors and file.outputs not in (None, "yolov3"):
        raise ConfigError(f"anchors are for `outputs: yolov3`; {file.outputs} is decoded already")
    _check_units(file)
    implied = "detection" if for_detector else "classification" if file.multi_label else None
    recipe = Recipe(
        file.task or implied,
        file.labels or [],
        is_own=True,
        keys=frozenset(fields),
        roles=file.inputs,
        colour=file.colour,
        threshold=_TEXT_BOX_THRESHOLD if file.task == "text_detection" else None,
        own_threshold=file.threshold,
        tracing=tracing,
        multi_label=file.multi_label,
        outputs="yolov3" if file.anchors else file.outputs,
        anchors=file.anchors,
        keypoints=file.keypoints,
        nms_threshold=file.nms_threshold,
    )
    _fit(recipe, file)
    if "rounding" in fields:
        recipe.amend(rounding=file.rounding)
    recipe.scale(file.scale)
    recipe.normalise(file.mean, file.std)
    return recipe


def _check_units(file: _OwnConfig) -> None:
    """A mean and a deviation are of the scaled pixels. In other units they are 255 times off."""
    white = abs(255 * file.scale)
    for key, values in (("mean", file.mean), ("std", file.std)):
        largest = max(map(abs, values))
        if largest > 2 * max(white, 1) and white < _WHITE_BETWEEN_UNITS:
            units, scale = "grey levels from 0 to 255", "1"
        elif 0 < largest < 1 and white > _WHITE_BETWEEN_UNITS:
            units, scale = "pixels from 0 to 1", "1/255"
        else:
            continue
        stated = f"{file.scale:.4g}" if "scale" in file.model_fields_set else "1/255 by default"
        raise ConfigError(
            f"its {key} of {largest:g} is for {units}, but `scale` is {stated}, which gives pixels "
            f"from 0 to {white:.4g}. The network gets (pixel × scale − mean) / std: write "
            f"`scale: {scale}`, with both mean and std for {units}."
        )


def _fit_line(recipe: Recipe, file: _OwnConfig) -> None:
    """A recogniser's input grows with its line. Any other is squeezed."""
    if file.size is None or file.short_side or file.multiple:
        raise ConfigError("`fit: line` needs a `size`, and takes no `short_side` or `multiple`")
    grey = [mean / file.scale if file.scale else 0 for mean in file.mean]
    recipe.stretch(file.size, file.interpolation)
    recipe.amend(fit="pad", height=file.size[0], pad_value=((file.pad_value or grey) * 3)[:3])
    if file.task == "text_recognition":
        recipe.amend(
            size=None, least_size=file.size, longest=file.max_side or paddleocr.LONGEST_LINE
        )
    elif file.max_side:
        raise ConfigError("`max_side` is for a recogniser's lines, and `size` gives these one size")


def _fit(recipe: Recipe, file: _OwnConfig) -> None:
    if file.fit == "line":
        return _fit_line(recipe, file)
    sizing = file.model_fields_set & {"size", "fit", "short_side", "multiple", "pad_value"}
    if file.task == "text_detection" and not sizing:
        paddleocr.resize_page(recipe, file.max_side or paddleocr.LONGEST_SIDE)
        return recipe.amend(interpolation=file.interpolation)
    is_letterbox = file.fit == "letterbox"
    fit = "pad" if file.fit == "letterbox" else file.fit
    if fit is None:
        fit = "crop" if file.short_side else "pad" if file.pad_value else "stretch"
    for key, needed in (("short_side", "crop"), ("pad_value", "pad")):
        if getattr(file, key) and fit != needed:
            recipe.notes.append(f"The config's {key} is for `fit: {needed}`, and is not used.")
    if fit == "warp" and file.interpolation != "linear":
        raise ConfigError("fit: warp is always linear")
    if fit == "crop":
        if file.size is None:
            raise ConfigError("a crop needs a `size`, to cut from the picture once it is scaled")
        recipe.keep_ratio(file.interpolation, short_side=file.short_side or max(file.size))
        recipe.crop(file.size)
    else:
        recipe.fittings = [Fitting(fit=fit, interpolation=file.interpolation)]
        recipe.canvas = file.size
    if is_letterbox:
        recipe.amend(centred="letterbox")
    if fit == "pad" and (file.pad_value or is_letterbox):
        recipe.pad(file.pad_value or [_LETTERBOX_GREY])
    if file.max_side or file.multiple:
        _limit_own_size(recipe, file)


def _limit_own_size(recipe: Recipe, file: _OwnConfig) -> None:
    """Without a `size`, each picture keeps its own, within these two keys."""
    key, multiple = "max_side" if file.max_side else "multiple", file.multiple or 1
    if not recipe.follows_picture:
        other = "`size`" if file.size else f"`fit: {file.fit}`"
        raise ConfigError(
            f"`{key}` is for pictures that keep their own size, and {other} gives them all one. "
            "Leave one of the two out."
        )
    if file.max_side:
        if file.max_side < multiple:
            raise ConfigError(f"no multiple of {multiple} is within a max_side of {file.max_side}")
        recipe.amend(long_side=file.max_side // multiple * multiple, only="shrink")
    if recipe.fittings[-1].fit == "stretch":
        recipe.amend(multiple=multiple, to_multiple="nearest")
    elif recipe.stride:
        recipe.stride = multiple
    else:
        recipe.pad([mean / file.scale if file.scale else 0 for mean in file.mean], stride=multiple)
