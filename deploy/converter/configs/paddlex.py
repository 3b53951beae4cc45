"""PaddleX: the `model.yml` of 1.x and 2.x, and the model names of version 3.

PaddleX 3 writes the other toolkits' layouts, and chooses a predictor by the model's name.
"""

import re
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, PositiveInt

from deploy.card import Size, Task
from deploy.converter.configs.recipe import Recipe
from deploy.converter.configs.transforms import (
    IMAGENET_MEAN,
    IMAGENET_STD,
    Channels,
    Pair,
    Resampling,
    Transform,
    apply_named,
    no_effect,
)
from deploy.errors import ConfigError

_TASKS: dict[str, Task] = {
    "detector": "detection",
    "classifier": "classification",
    "segmenter": "segmentation",
}
# The modules whose results no predictor here makes, by the start of their models' names.
_REFUSED = {
    "table structure recognition": "SLANet|SLANeXt",
    "formula recognition": "LaTeX_OCR|PP-FormulaNet|UniMERNet",
    "unwarping documents": "UVDoc",
    "open-vocabulary detection": "GroundingDINO|YOLO-World",
    "segmenting by a prompt": "SAM-",
    "classifying videos": "PP-TSM",
    "detecting actions in videos": "YOWO",
    "3D detection": "BEVFusion",
    "answering questions about documents": "PP-DocBee|PP-Chart2Table|PaddleOCR-VL",
    "speech": "whisper_|G2PWModel|fastspeech2|pwgan",
    "time series": "AutoEncoder_ad|[DNR]Linear|Nonstationary|PatchTST|TiDE|TimesNet",
}
ANOMALY_DETECTOR = "STFPM"


class _ModelAttributes(BaseModel):
    kind: Literal["detector", "classifier", "segmenter"] = Field(alias="model_type")
    labels: list[str] | None = None
    fixed_input_shape: list[int | None] | None = None


class _InitParameters(BaseModel):
    with_fpn: bool = True


class _PaddleXConfig(BaseModel):
    Model: str = ""
    Transforms: list[dict[str, Any]]
    TransformsMode: Literal["RGB", "BGR"] = "RGB"
    attributes: _ModelAttributes = Field(alias="_Attributes")
    settings: _InitParameters = Field(_InitParameters(), alias="_init_params")
    version: str = "1"


def read(fields: dict[str, Any], folder: Path) -> Recipe:
    file = _PaddleXConfig.model_validate(fields)
    is_v1 = file.version.startswith(("0", "1"))
    recipe = Recipe(
        _TASKS[file.attributes.kind],
        file.attributes.labels or [],
        colour=file.TransformsMode,
        reads_floats=is_v1,
    )
    steps, size = _steps(is_v1, _TASKS[file.attributes.kind]), None
    match file.attributes.fixed_input_shape:
        case [*_, int(a), int(b)] if a > 0 and b > 0:
            size = (b, a) if is_v1 else (a, b)
    apply_named(recipe, steps, file.Transforms)

    if not is_v1 and ("PicoDet" in file.Model or ("RCNN" in file.Model and file.settings.with_fpn)):
        apply_named(recipe, steps, [{"Padding": {"im_padding_value": 0}}])  # 2.x does it in code
    if size and size != recipe.stated_size:
        if is_v1 and recipe.task == "segmentation":  # what 1.x adds when it loads such a model
            resize = {"ResizeByShort": {"short_size": min(size), "max_size": max(size)}}
            padding = {"Padding": {"target_size": size[::-1], "im_padding_value": 0}}
            apply_named(recipe, steps, [resize, padding])
        if recipe.size is None or recipe.fittings[-1].fit != "crop":
            recipe.canvas = size
            # Only 1.x changes a detector's steps so that every picture gets this size.
            recipe.canvas_is_nominal = not is_v1 or recipe.task == "segmentation"
    return recipe


def _steps(is_v1: bool, task: Task) -> dict[str, Transform]:
    is_segmenter = task == "segmentation"
    old_segmenter, caps_long_side = is_v1 and is_segmenter, is_v1 and task != "classification"

    def height_first(pair: Size) -> Size:
        return (pair[1], pair[0]) if is_v1 else pair

    def resize(
        recipe: Recipe, target_size: Pair, interp: Resampling = "linear", keep_ratio: bool = False
    ) -> None:
        recipe.resize_by_factors = old_segmenter
        if keep_ratio:
            recipe.keep_ratio(interp, within=target_size)
        else:
            recipe.stretch(height_first(target_size), interp)
        recipe.resize_by_factors = False

    def resize_by_short(
        recipe: Recipe,
        short_size: PositiveInt = 800 if caps_long_side else 256,
        max_size: int = 1333 if caps_long_side else -1,
        interp: Resampling = "nearest" if old_segmenter else "linear",
    ) -> None:
        cap = max_size if max_size > 0 else None
        recipe.keep_ratio(interp, short_side=short_size, long_side=cap)

    def resize_by_long(
        recipe: Recipe, long_size: PositiveInt = 256, interp: Resampling = "linear"
    ) -> None:
        recipe.keep_ratio(interp, long_side=long_size)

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
            raise ConfigError(f"pad_mode {pad_mode} is not supported")
        value = im_padding_value or [0.0 if is_v1 and not is_segmenter else 127.5]
        if target_size:
            pad = recipe.pad_at_least if old_segmenter else recipe.pad
            pad(value, height_first(target_size))
        elif (stride := max(coarsest_stride, size_divisor)) > 1:
            recipe.pad(value, stride=stride)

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
        **{
            f"Arrange{kind}": no_effect
            for kind in ("Classifier", "Segmenter", "YOLOv3", "FasterRCNN")
        },
    }


def model_name(section: Any) -> str | None:
    """The model's name under `Global`, which marks a file that PaddleX 3's predictors run."""
    has_name = isinstance(section, dict) and "model_name" in section
    return str(section["model_name"]) if has_name else None


def refusal(fields: Any) -> str | None:
    """Why a config of PaddleX 3 cannot be followed, if its model's name shows that."""
    name = model_name(fields.get("Global")) if isinstance(fields, dict) else None
    for purpose, names in _REFUSED.items():
        if name and re.match(names, name):
            return f"{name} is PaddleX's model for {purpose}, a task that is not supported"
    return None
