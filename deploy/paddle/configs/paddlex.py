"""PaddleX 1.x and 2.x `model.yml`."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, PositiveInt

from deploy.card import Size, Task
from deploy.errors import ConfigError
from deploy.paddle.configs.recipe import (
    IMAGENET_MEAN,
    IMAGENET_STD,
    Channels,
    Pair,
    Recipe,
    Resampling,
    Step,
    apply_named,
    no_effect,
)

_TASKS: dict[str, Task] = {
    "detector": "detection", "classifier": "classification", "segmenter": "segmentation"
}  # fmt: skip


class _Attributes(BaseModel):
    kind: Literal["detector", "classifier", "segmenter"] = Field(alias="model_type")
    labels: list[str] | None = None
    fixed_input_shape: list[int | None] | None = None


class _File(BaseModel):
    Model: str = ""
    Transforms: list[dict[str, Any]]
    TransformsMode: Literal["RGB", "BGR"] = "RGB"
    attributes: _Attributes = Field(alias="_Attributes")
    version: str = "1"


def read(fields: dict[str, Any], folder: Path) -> Recipe:
    file = _File.model_validate(fields)
    is_v1 = file.version.startswith(("0", "1"))
    recipe = Recipe(
        _TASKS[file.attributes.kind],
        file.attributes.labels or [],
        colour=file.TransformsMode,
        resize_floats=is_v1,
    )
    apply_named(recipe, _steps(is_v1, recipe.task == "segmentation"), file.Transforms)
    if "RCNN" in file.Model and not is_v1 and recipe.size is None:
        recipe.stride = 32  # 2.x pads its batches in code, not in a step

    match file.attributes.fixed_input_shape:
        case [*_, int(a), int(b)] if a > 0 and b > 0:
            size = (b, a) if is_v1 else (a, b)
            if is_v1 and recipe.task == "segmentation" and recipe.fit is None:
                recipe.keep_ratio(min(size), max(size), "nearest")
            if recipe.fit != "crop" and size != recipe.size:
                recipe.size, recipe.short_side, recipe.long_side = size, None, None
    return recipe


def _steps(is_v1: bool, is_segmenter: bool) -> dict[str, Step]:
    old_segmenter = is_v1 and is_segmenter

    def height_first(pair: Size) -> Size:
        return (pair[1], pair[0]) if is_v1 else pair

    def resize(
        recipe: Recipe, target_size: Pair, interp: Resampling = "linear", keep_ratio: bool = False
    ) -> None:
        if keep_ratio:
            recipe.keep_ratio(None, max(target_size), interp)
            recipe.size = target_size
        else:
            recipe.stretch(height_first(target_size), interp)

    def resize_by_short(
        recipe: Recipe,
        short_size: PositiveInt = 256,
        max_size: int = -1,
        interp: Resampling = "nearest" if old_segmenter else "linear",
    ) -> None:
        recipe.keep_ratio(short_size, max_size if max_size > 0 else None, interp)

    def resize_by_long(
        recipe: Recipe, long_size: PositiveInt, interp: Resampling = "linear"
    ) -> None:
        recipe.keep_ratio(None, long_size, interp)

    def centre_crop(recipe: Recipe, crop_size: Pair = (224, 224)) -> None:
        recipe.crop(crop_size)

    def padding(
        recipe: Recipe,
        target_size: Pair | None = None,
        im_padding_value: Channels | None = None,
        coarsest_stride: int = 1,
        size_divisor: int = 1 if is_v1 else 32,
        pad_mode: int = 0,
        offsets: Any = None,
        label_padding_value: Any = None,
    ) -> None:
        if pad_mode != 0:
            raise ConfigError(f"the step Padding with pad_mode {pad_mode} is not supported")
        value = im_padding_value or [0.0 if is_v1 and not is_segmenter else 127.5]
        if target_size:
            recipe.pad(value, height_first(target_size))
        else:
            recipe.pad(value, stride=max(coarsest_stride, size_divisor))

    def normalize(
        recipe: Recipe,
        mean: Channels = [0.5] if old_segmenter else IMAGENET_MEAN,
        std: Channels = [0.5] if old_segmenter else IMAGENET_STD,
        min_val: Channels | None = None,
        max_val: Channels | None = None,
        is_scale: bool = True,  # PaddleX scales whatever this says
    ) -> None:
        low, high = min_val or [0.0], max_val or [255.0]
        recipe.normalise(low, [high[i % len(high)] - low[i % len(low)] for i in range(3)])
        recipe.normalise(mean, std)

    return {
        "Resize": resize,
        "ResizeByShort": resize_by_short,
        "ResizeByLong": resize_by_long,
        "CenterCrop": centre_crop,
        "Padding": padding,
        "Normalize": normalize,
        **{f"Arrange{kind}": no_effect for kind in ("Classifier", "Segmenter", "YOLOv3")},
    }
