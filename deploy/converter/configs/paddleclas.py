"""PaddleClas inference configs, and PaddleX 3's classification layout."""

from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, cast, get_args

from pydantic import BaseModel, NonNegativeInt, PositiveInt, TypeAdapter

from deploy.card import Interpolation
from deploy.converter.configs.labels import read_labels
from deploy.converter.configs.paddlex import model_name
from deploy.converter.configs.recipe import Recipe
from deploy.converter.configs.transforms import (
    IMAGENET_MEAN,
    IMAGENET_STD,
    Channels,
    Number,
    Pair,
    Share,
    Transform,
    apply,
    apply_named,
    interpolation_name,
    no_effect,
)
from deploy.errors import ConfigError


class PreProcessSection(BaseModel):
    transform_ops: list[dict[str, Any]]


class _PaddleClasConfig(BaseModel):
    PreProcess: PreProcessSection | None = None
    RecPreProcess: PreProcessSection | None = None
    PostProcess: dict[str, Any] | None = None
    RecPostProcess: dict[str, Any] | None = None
    Global: dict[str, Any] | None = None


def read(fields: dict[str, Any], folder: Path) -> Recipe:
    file = _PaddleClasConfig.model_validate(fields)
    section = file.PreProcess or file.RecPreProcess
    if section is None:
        raise ConfigError("PreProcess is empty")
    recipe = Recipe("classification" if file.PreProcess else "embedding")
    post = dict((file.PostProcess if file.PreProcess else file.RecPostProcess) or {})
    post.pop("SavePreLabel", None)
    post_step = post.pop("main_indicator", None) or next(iter(post), None)

    steps = PIXEL_STEPS | {"ResizeImage": _resize, "CropImage": _crop}
    if post_step == "NormalizeFeatures" and model_name(file.Global):
        steps["ResizeImage"] = _resize_for_paddlex_features
    if post_step == "MultiLabelThreshOutput" and model_name(file.Global):
        steps["CropImage"] = no_effect  # PaddleX builds this step, and never runs it
    apply_named(recipe, steps, section.transform_ops)
    if post_step:
        apply(recipe, _post_steps(folder), post_step, post.get(str(post_step)))
    if not file.PreProcess:
        normalises = (file.Global or {}).get("feature_normalize", True)
        recipe.unit_length = TypeAdapter(bool).validate_python(normalises)
    return recipe


def _post_steps(folder: Path) -> dict[str, Transform]:
    """The steps under PostProcess."""

    def topk_output(
        recipe: Recipe,
        topk: Any = None,  # it only cuts the list, as `top_k` does
        label_list: list[str] | None = None,
        class_id_map_file: str | None = None,
        delimiter: str | None = None,
    ) -> None:
        recipe.labels = label_list or _label_file(recipe, folder, class_id_map_file, delimiter)

    def multi_label_output(recipe: Recipe, threshold: Share = 0.5, **labels: Any) -> None:
        recipe.multi_label, recipe.threshold = True, threshold
        apply(recipe, {"MultiLabelThreshOutput": topk_output}, "MultiLabelThreshOutput", labels)

    def threshold_output(
        recipe: Recipe,
        threshold: Share = 0,
        default_label_index: NonNegativeInt = 0,
        label_0: str | None = None,
        label_1: str | None = None,
        **labels: Any,
    ) -> None:
        # A predictor's threshold of 0 asks for every class.
        recipe.threshold, recipe.fallback_class = max(threshold, 1e-30), default_label_index
        apply(recipe, {"ThreshOutput": topk_output}, "ThreshOutput", labels)
        if (label_0 or label_1) and len(recipe.labels) <= 2:
            recipe.labels = [label_0 or "0", label_1 or "1"]

    def normalize_features(recipe: Recipe) -> None:
        recipe.task, recipe.unit_length = "embedding", True

    return {
        "Topk": topk_output,
        "MultiLabelThreshOutput": multi_label_output,
        "ThreshOutput": threshold_output,
        "NormalizeFeatures": normalize_features,
    }


def _label_file(recipe: Recipe, folder: Path, name: str | None, delimiter: str | None) -> list[str]:
    if not name:
        return []
    # The path is relative to wherever PaddleClas ran, and a config reads only its own folder.
    wanted = Path(name.replace("\\", "/"))
    is_inside = not wanted.anchor and ".." not in wanted.parts
    for path in (folder / wanted.name, *[folder / wanted] * is_inside):
        with suppress(OSError):  # such as a name that is too long for any file
            if path.is_file():
                return read_labels(path, delimiter or " ")
    recipe.missing_labels = wanted.name
    return []


def _resize(
    recipe: Recipe,
    size: Pair | None = None,
    resize_short: PositiveInt | None = None,
    interpolation: str | None = None,
    backend: Literal["cv2", "pil", "PIL"] = "cv2",
    return_numpy: bool = True,
) -> None:
    name = interpolation_name(interpolation or "linear", is_pillow=backend != "cv2")
    if name not in get_args(Interpolation):
        raise ConfigError(f"the interpolation {interpolation} is not supported")
    method = cast(Interpolation, name)
    if resize_short:
        recipe.keep_ratio(method, short_side=resize_short)
    elif size:
        recipe.stretch((size[1], size[0]), method)
    else:
        raise ConfigError("it has neither size nor resize_short")


def _resize_for_paddlex_features(
    recipe: Recipe,
    size: Pair | None = None,
    resize_short: PositiveInt | None = None,
    interpolation: Any = None,
    backend: Any = None,
    return_numpy: Any = None,
) -> None:
    """PaddleX resizes linearly whatever the file says, and its galleries' vectors were made so."""
    _resize(recipe, size, resize_short)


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


# PaddleOCR has these too.
PIXEL_STEPS: dict[str, Transform] = {
    "DecodeImage": _decode,
    "NormalizeImage": _normalize,
    "ToCHWImage": no_effect,
}
