"""PaddleSeg's `deploy.yaml`, that of its matting models, and PaddleX 3's segmentation layout."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, PositiveInt

from deploy.converter.configs.paddlex import ANOMALY_DETECTOR, model_name
from deploy.converter.configs.recipe import Recipe
from deploy.converter.configs.transforms import (
    Channels,
    Number,
    Pair,
    Resampling,
    Transform,
    apply_typed,
)
from deploy.geometry.scaling import rounded_up


class _Deploy(BaseModel):
    transforms: list[dict[str, Any]]
    input_shape: list[int | None] | None = None


class _PaddleSegConfig(BaseModel):
    Deploy: _Deploy
    Global: Any = None


def read(fields: dict[str, Any], folder: Path) -> Recipe:
    file = _PaddleSegConfig.model_validate(fields)
    if name := model_name(file.Global):
        recipe = Recipe("segmentation")
        if name == ANOMALY_DETECTOR:  # PaddleX has these two numbers in its code
            recipe = Recipe("segmentation", ["background", "anomaly"], threshold=0.01, opening=4)
        # PaddleX resizes first, wherever the step stands.
        ordered = sorted(file.Deploy.transforms, key=lambda step: step.get("type") != "Resize")
        resize: Transform = _resize if name == ANOMALY_DETECTOR else _paddlex_resize
        apply_typed(recipe, _STEPS | {"Resize": resize}, ordered)
    elif any(step.get("type") == "LoadImages" for step in file.Deploy.transforms):
        recipe = Recipe("segmentation", ["background", "foreground"])
        apply_typed(recipe, _MATTING_STEPS, file.Deploy.transforms)
    else:
        recipe = Recipe("segmentation", reads_floats=True)
        apply_typed(recipe, _STEPS, file.Deploy.transforms)
    match file.Deploy.input_shape:
        case [*_, int(height), int(width)] if height > 0 and width > 0 and recipe.size is None:
            recipe.canvas, recipe.canvas_is_nominal = (height, width), True
    return recipe


def _resize(
    recipe: Recipe,
    target_size: Pair = (512, 512),
    keep_ratio: bool = False,
    size_divisor: PositiveInt | None = None,
    interp: Resampling = "linear",
) -> None:
    if keep_ratio:
        short, long = sorted(target_size)
        recipe.keep_ratio(interp, short_side=short, long_side=long, multiple=size_divisor or 1)
        recipe.long_side_is_a_cap = True
    else:
        recipe.stretch(rounded_up((target_size[1], target_size[0]), size_divisor or 1), interp)


def _paddlex_resize(
    recipe: Recipe,
    target_size: Pair | Literal["-1"] = "-1",
    keep_ratio: bool = True,
    size_divisor: PositiveInt | None = 32,
    interp: Resampling = "linear",
) -> None:
    if target_size != "-1":
        _resize(recipe, target_size, keep_ratio, size_divisor, interp)


def _resize_by_long(recipe: Recipe, long_size: PositiveInt) -> None:
    recipe.keep_ratio("linear", long_side=long_size)


def _resize_by_short(
    recipe: Recipe, short_size: PositiveInt, max_size: Number | None = None
) -> None:
    cap = None if max_size is None else int(max_size)
    recipe.keep_ratio("linear", short_side=short_size, long_side=cap, rounding="short_down")
    recipe.long_side_is_a_cap = True


def _limit_long(
    recipe: Recipe, max_long: PositiveInt | None = None, min_long: PositiveInt | None = None
) -> None:
    if min_long:
        recipe.keep_ratio("linear", long_side=min_long, only="enlarge")
    if max_long:
        recipe.keep_ratio("linear", long_side=max_long, only="shrink")


def _padding(
    recipe: Recipe,
    target_size: Pair,
    im_padding_value: Channels | None = None,
    label_padding_value: Any = None,
) -> None:
    recipe.pad(im_padding_value or [127.5], (target_size[1], target_size[0]))


def _normalize(recipe: Recipe, mean: Channels | None = None, std: Channels | None = None) -> None:
    recipe.normalise([0.0], [255.0])
    recipe.normalise(mean or [0.5], std or [0.5])


_STEPS: dict[str, Transform] = {
    "Resize": _resize,
    "ResizeByLong": _resize_by_long,
    "ResizeByShort": _resize_by_short,
    "LimitLong": _limit_long,
    "Padding": _padding,
    "Normalize": _normalize,
}


def _load_images(recipe: Recipe, to_rgb: bool = True) -> None:
    if not to_rgb:
        recipe.swap_red_and_blue()


def _matting_resize_by_short(recipe: Recipe, short_size: PositiveInt) -> None:
    recipe.keep_ratio("linear", short_side=short_size)


def _resize_to_multiple(recipe: Recipe, mult_int: PositiveInt = 32) -> None:
    recipe.keep_ratio("linear", only="shrink", multiple=mult_int, to_multiple="down")


def _limit_short(
    recipe: Recipe, max_short: PositiveInt | None = None, min_short: PositiveInt | None = None
) -> None:
    if min_short:
        recipe.keep_ratio("linear", short_side=min_short, only="enlarge")
    if max_short:
        recipe.keep_ratio("linear", short_side=max_short, only="shrink")


_MATTING_STEPS: dict[str, Transform] = {
    **{name: _STEPS[name] for name in ("Resize", "ResizeByLong", "LimitLong", "Normalize")},
    "LoadImages": _load_images,
    "ResizeByShort": _matting_resize_by_short,
    "ResizeToIntMult": _resize_to_multiple,
    "LimitShort": _limit_short,
}
