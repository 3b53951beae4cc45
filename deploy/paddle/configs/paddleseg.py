"""PaddleSeg's `deploy.yaml`, and PaddleX 3's segmentation layout."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel, PositiveInt

from deploy.paddle.configs.recipe import Channels, Pair, Recipe, Resampling, Step, apply_typed


class _Deploy(BaseModel):
    transforms: list[dict[str, Any]]
    input_shape: list[int | None] | None = None


class _File(BaseModel):
    Deploy: _Deploy
    Global: Any = None  # only PaddleX 3 has it


def read(fields: dict[str, Any], folder: Path) -> Recipe:
    file = _File.model_validate(fields)
    recipe = Recipe("segmentation", resize_floats=file.Global is None)
    apply_typed(recipe, _STEPS, file.Deploy.transforms)
    match file.Deploy.input_shape:
        case [*_, int(height), int(width)] if height > 0 and width > 0 and recipe.size is None:
            recipe.size = height, width
    return recipe


def _resize(
    recipe: Recipe,
    target_size: Pair = (512, 512),
    keep_ratio: bool = False,
    size_divisor: PositiveInt | None = None,
    interp: Resampling = "linear",
) -> None:
    recipe.stride = size_divisor or 1
    if keep_ratio:
        recipe.keep_ratio(min(target_size), max(target_size), interp)
    else:
        recipe.stretch((target_size[1], target_size[0]), interp)


def _resize_by_long(recipe: Recipe, long_size: PositiveInt) -> None:
    recipe.keep_ratio(None, long_size, "linear")


def _resize_by_short(
    recipe: Recipe, short_size: PositiveInt, max_size: PositiveInt | None = None
) -> None:
    recipe.keep_ratio(short_size, max_size, "linear")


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


_STEPS: dict[str, Step] = {
    "Resize": _resize,
    "ResizeByLong": _resize_by_long,
    "ResizeByShort": _resize_by_short,
    "Padding": _padding,
    "Normalize": _normalize,
}
