"""PaddleClas inference configs, and PaddleX 3's classification layout."""

import logging
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, PositiveInt, TypeAdapter

from deploy.card import Interpolation
from deploy.errors import ConfigError
from deploy.paddle.configs.labels import read_labels
from deploy.paddle.configs.recipe import (
    IMAGENET_MEAN,
    IMAGENET_STD,
    Channels,
    Number,
    Pair,
    Recipe,
    Resampling,
    Step,
    apply_named,
    no_effect,
)

log = logging.getLogger(__name__)

_MULTI_LABEL = ("ThreshOutput", "MultiLabelThreshOutput")


class _PreProcess(BaseModel):
    transform_ops: list[dict[str, Any]]


class _Labels(BaseModel):
    label_list: list[str] | None = None
    class_id_map_file: str | None = None


class _File(BaseModel):
    PreProcess: _PreProcess | None = None
    RecPreProcess: _PreProcess | None = None
    PostProcess: dict[str, Any] | None = None
    Global: dict[str, Any] | None = None


def read(fields: dict[str, Any], folder: Path) -> Recipe:
    file = _File.model_validate(fields)
    steps = file.PreProcess or file.RecPreProcess
    if steps is None:
        raise ConfigError("PreProcess is empty")
    recipe = Recipe("classification" if file.PreProcess else "embedding")
    apply_named(recipe, _STEPS, steps.transform_ops)

    post = {
        name: value for name, value in (file.PostProcess or {}).items() if name != "SavePreLabel"
    }
    name = str(post.pop("main_indicator", None) or next(iter(post), "Topk"))
    if not file.PreProcess:
        normalises = (file.Global or {}).get("feature_normalize", True)
        recipe.unit_length = TypeAdapter(bool).validate_python(normalises)
    elif name == "NormalizeFeatures":
        recipe.task, recipe.unit_length = "embedding", True
    elif name == "Topk" or name in _MULTI_LABEL:
        recipe.multi_label = name in _MULTI_LABEL
        recipe.labels = _labels(_Labels.model_validate(post.get(name) or {}), folder)
    else:
        raise ConfigError(f"the step {name} under PostProcess is not supported")
    return recipe


def _labels(settings: _Labels, folder: Path) -> list[str]:
    if settings.label_list or not settings.class_id_map_file:
        return settings.label_list or []
    # The path is relative to wherever PaddleClas ran, and a config reads only its own folder.
    wanted = Path(settings.class_id_map_file.replace("\\", "/")).name
    if beside := [path for path in folder.iterdir() if path.name == wanted]:
        return read_labels(beside[0])
    log.warning("%s is not beside the config; give it with --labels.", wanted)
    return []


def _resize(
    recipe: Recipe,
    size: Pair | None = None,
    resize_short: PositiveInt | None = None,
    interpolation: Resampling | Literal["box", "hamming"] | None = None,
    backend: Literal["cv2", "pil", "PIL"] = "cv2",
    return_numpy: bool = True,
) -> None:
    prefix = "" if backend == "cv2" else "pil_"
    method: Interpolation = TypeAdapter(Interpolation).validate_python(
        prefix + (interpolation or "linear")
    )
    if resize_short:
        recipe.keep_ratio(resize_short, None, method)
    elif size:
        recipe.stretch((size[1], size[0]), method)
    else:
        raise ConfigError("the step ResizeImage has neither size nor resize_short")


def _crop(recipe: Recipe, size: Pair = (224, 224)) -> None:
    recipe.crop((size[1], size[0]))


def _normalize(
    recipe: Recipe,
    scale: Number | None = None,
    mean: Channels | None = None,
    std: Channels | None = None,
    order: str | None = None,
    channel_num: Literal["3"] = "3",
    output_fp16: bool = False,
) -> None:
    recipe.scale(1 / 255 if scale is None else scale)
    recipe.normalise(mean or IMAGENET_MEAN, std or IMAGENET_STD)


def _decode(
    recipe: Recipe,
    to_rgb: bool = True,
    channel_first: bool = False,
    to_np: bool = True,
    backend: str = "cv2",
    img_mode: Literal["RGB", "BGR"] = "RGB",
) -> None:
    if not to_rgb or img_mode == "BGR":
        recipe.swap_red_and_blue()


_STEPS: dict[str, Step] = {
    "DecodeImage": _decode,
    "ResizeImage": _resize,
    "CropImage": _crop,
    "NormalizeImage": _normalize,
    "ToCHWImage": no_effect,
}
