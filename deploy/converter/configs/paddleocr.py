"""PaddleOCR's `inference.yml`. A text detector is a segmenter, and a recogniser a network."""

import re
from functools import partial
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, PositiveInt

from deploy.converter.configs import paddleclas
from deploy.converter.configs.paddlex import model_name
from deploy.converter.configs.recipe import Recipe
from deploy.converter.configs.transforms import (
    Pair,
    Share,
    Transform,
    apply,
    apply_named,
    no_effect,
)

# PaddleX caps the long side for these, and raises the short side for other models.
_PAGE_DETECTORS = re.compile(r"PP-OCRv\d+_[a-z]+_det")
_PADDLEX_LONGEST_SIDE = 4000
_PADDLEX_LONGEST_LINE = 3200
_SIDE_MULTIPLE = 32
_LABEL_STEPS = ("DetLabelEncode", "MultiLabelEncode", "CTCLabelEncode", "KeepKeys")


class _PaddleOcrConfig(BaseModel):
    PreProcess: paddleclas.PreProcessSection
    PostProcess: dict[str, Any]
    Global: Any = None


def is_its_layout(fields: dict[str, Any]) -> bool:
    """PaddleClas has the same sections, with a key for each step under PostProcess."""
    post = fields.get("PostProcess")
    return isinstance(post, dict) and "name" in post


def read(fields: dict[str, Any], folder: Path) -> Recipe:
    file = _PaddleOcrConfig.model_validate(fields)
    recipe, model = Recipe("segmentation"), model_name(file.Global)

    def paddlex_resize(
        recipe: Recipe,
        image_shape: Pair | None = None,
        keep_ratio: bool = False,
        resize_long: PositiveInt | None = None,
        # PaddleX takes these two from its caller, and not from the file.
        limit_side_len: Any = None,
        limit_type: Any = None,
    ) -> None:
        is_page = _PAGE_DETECTORS.fullmatch(model or "")
        limit = resize_long or (960 if is_page else 736)
        _resize(recipe, image_shape, keep_ratio, limit, "max" if is_page else "min")
        if not image_shape:
            recipe.amend(longest=_PADDLEX_LONGEST_SIDE)

    steps: dict[str, Transform] = {
        **paddleclas.PIXEL_STEPS,
        "DetResizeForTest": paddlex_resize if model else _resize,
        "RecResizeImg": _paddlex_resize_line if model else _resize_line,
        **dict.fromkeys(_LABEL_STEPS, no_effect),
    }
    apply_named(recipe, steps, file.PreProcess.transform_ops)
    settings = dict(file.PostProcess)
    if model:
        settings.pop("use_space_char", None)  # PaddleX always adds the space
    post_steps: dict[str, Transform] = {"DBPostProcess": _text_map, "CTCLabelDecode": _characters}
    apply(recipe, post_steps, settings.pop("name"), settings)
    return recipe


def _resize(
    recipe: Recipe,
    image_shape: Pair | None = None,
    keep_ratio: bool = False,
    limit_side_len: PositiveInt | None = None,
    limit_type: Literal["max", "min", "resize_long"] = "min",
    resize_long: PositiveInt | None = None,
) -> None:
    if image_shape and keep_ratio:
        limits = {"height": image_shape[0], "multiple": _SIDE_MULTIPLE, "tiny_side": _SIDE_MULTIPLE}
        return recipe.keep_ratio("linear", **limits)
    if image_shape:
        return recipe.stretch(image_shape, "linear", tiny_side=_SIDE_MULTIPLE)
    scale = partial(recipe.keep_ratio, "linear", rounding="down", tiny_side=_SIDE_MULTIPLE)
    if resize_long and not limit_side_len:
        return scale(long_side=resize_long, multiple=128)
    scale = partial(scale, multiple=_SIDE_MULTIPLE, to_multiple="nearest")
    if limit_side_len is None or limit_type == "min":
        return scale(short_side=limit_side_len or 736, only="enlarge")
    return scale(long_side=limit_side_len, only="shrink" if limit_type == "max" else None)


def _text_map(recipe: Recipe, thresh: Share = 0.3, **outline_settings: Any) -> None:
    recipe.threshold, recipe.labels = thresh, ["background", "text"]
    recipe.notes.append(
        "The result is the mask of text. PaddleOCR's outlines are not traced from it."
    )


def _resize_line(
    recipe: Recipe,
    image_shape: tuple[PositiveInt, PositiveInt, PositiveInt],
    padding: bool = True,
    # With these, training scripts widen the input as the inference scripts always do.
    eval_mode: Any = None,
    infer_mode: Any = None,
    character_dict_path: Any = None,
) -> None:
    size = image_shape[1:]
    recipe.stretch(size, "linear")
    if padding:
        recipe.amend(fit="pad", size=None, least_size=size, height=size[0], pad_value=[127.5] * 3)
    recipe.normalise([127.5], [127.5])


def _paddlex_resize_line(
    recipe: Recipe, image_shape: tuple[PositiveInt, PositiveInt, PositiveInt], **unread: Any
) -> None:
    """PaddleX pads whatever the file says."""
    _resize_line(recipe, image_shape)
    recipe.amend(longest=_PADDLEX_LONGEST_LINE)


def _characters(
    recipe: Recipe, character_dict: list[str] | None = None, use_space_char: bool = True
) -> None:
    recipe.task = "network"
    recipe.labels = ["", *character_dict, *" " * use_space_char] if character_dict else []
    recipe.notes.append("The result is the scores of each character. They are not decoded to text.")
