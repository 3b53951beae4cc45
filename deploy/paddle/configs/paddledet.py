"""PaddleDetection's `infer_cfg.yml`, before and after 2.0, and PaddleX 3's detection layout."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, NonNegativeInt

from deploy.card import Interpolation, Suppression
from deploy.paddle.configs.recipe import (
    IMAGENET_MEAN,
    IMAGENET_STD,
    OPENCV_CODES,
    Channels,
    Pair,
    Recipe,
    Step,
    apply_typed,
    no_effect,
)

_PIL_CODES: list[Interpolation] = [
    "pil_nearest", "pil_lanczos", "pil_linear", "pil_cubic", "pil_box"
]  # fmt: skip
_KEEP_RATIO_BEFORE_2 = ("RCNN", "RetinaNet", "FCOS")
Code = Annotated[int, Field(ge=0, le=4)]


class _Nms(BaseModel):
    score_threshold: float = 0.01
    nms_threshold: float = 0.6
    nms_top_k: int = 1000
    keep_top_k: int = 100


class _File(BaseModel):
    Preprocess: list[dict[str, Any]]
    arch: str = ""
    label_list: list[str] | None = None
    NMS: _Nms = _Nms()
    Global: Any = None  # only PaddleX 3 has it


def read(fields: dict[str, Any], folder: Path) -> Recipe:
    file = _File.model_validate(fields)
    is_paddlex = file.Global is not None
    recipe = Recipe("detection", file.label_list or [], resize_by_factors=not is_paddlex)
    recipe.suppression = Suppression(**file.NMS.model_dump())

    def resize(
        recipe: Recipe,
        target_size: Pair,
        keep_ratio: bool | None = None,
        interp: Code = 2 if is_paddlex else 1,
        max_size: NonNegativeInt | None = None,
        use_cv2: bool = True,
        image_shape: Any = None,
    ) -> None:
        interpolation = (OPENCV_CODES if use_cv2 else _PIL_CODES)[interp]
        if max_size and file.arch in _KEEP_RATIO_BEFORE_2:
            recipe.keep_ratio(target_size[0], max_size, interpolation)
        elif keep_ratio or (keep_ratio is None and max_size is None and not is_paddlex):
            recipe.keep_ratio(min(target_size), max(target_size), interpolation)
        else:
            recipe.stretch(target_size, interpolation)

    def normalize(
        recipe: Recipe,
        mean: Channels = IMAGENET_MEAN,
        std: Channels = IMAGENET_STD,
        is_scale: bool = True,
        norm_type: Literal["mean_std", "none"] | None = "mean_std",
        is_channel_first: bool = False,
    ) -> None:
        if is_scale:
            recipe.normalise([0.0], [255.0])
        if norm_type == "mean_std" or is_paddlex:
            recipe.normalise(mean, std)

    def pad(recipe: Recipe, size: Pair, fill_value: Channels | None = None) -> None:
        recipe.pad(fill_value or [127.5 if is_paddlex else 114.0], size)

    steps: dict[str, Step] = {
        "Resize": resize,
        "NormalizeImage": normalize,
        "Normalize": normalize,
        "Permute": _permute,
        "PadStride": _pad_stride,
        "Pad": pad,
        "Decode": no_effect,
    }
    apply_typed(recipe, steps, file.Preprocess)
    return recipe


def _permute(recipe: Recipe, to_bgr: bool = False, channel_first: bool = True) -> None:
    if to_bgr:
        recipe.swap_red_and_blue()


def _pad_stride(recipe: Recipe, stride: int = 0) -> None:
    recipe.pad([0.0], stride=stride)
