"""PaddleOCR's `inference.yml`. A detector of curved text is a segmenter."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, PositiveFloat, PositiveInt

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

# These run in PaddleOCR 3's pipeline, whose settings replace their files'.
_PAGE_DETECTORS = re.compile(r"PP-OCRv\d+_[a-z]+_det")
_PIPELINES_TRACING = {"thresh": 0.3, "box_thresh": 0.6, "unclip_ratio": 1.5}
LONGEST_SIDE, LONGEST_LINE = 4000, 3200
_LEAST_SIDE = 64
_SIDE_MULTIPLE = 32
_OF_MASK = "background", "text"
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
    recipe, model = Recipe("text_detection"), model_name(file.Global)
    is_page = _PAGE_DETECTORS.fullmatch(model or "")

    def paddlex_resize(
        recipe: Recipe,
        image_shape: Pair | None = None,
        keep_ratio: bool = False,
        resize_long: PositiveInt | None = None,
        # PaddleX takes these two from its caller, and not from the file.
        limit_side_len: Any = None,
        limit_type: Any = None,
    ) -> None:
        if image_shape:
            return _resize(recipe, image_shape, keep_ratio)
        return resize_page(recipe, LONGEST_SIDE, _LEAST_SIDE if is_page else resize_long or 736)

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
    if is_page and settings["name"] == "DBPostProcess":
        settings |= _PIPELINES_TRACING
    post_steps: dict[str, Transform] = {"DBPostProcess": _text_map, "CTCLabelDecode": _characters}
    apply(recipe, post_steps, settings.pop("name"), settings)
    return recipe


def undecoded(recipe: Recipe, task: str | None) -> Recipe | None:
    """A text model's own pre-processing, with its mask or its scores as the result."""
    if (recipe.task, task) == ("text_detection", "segmentation"):
        least = recipe.tracing["pixel_threshold"]
        return replace(recipe, task=task, threshold=least, own_threshold=None, labels=[*_OF_MASK])
    is_text = recipe.task in ("text_detection", "text_recognition")
    if is_text and task == "network":
        return replace(recipe, task=task, threshold=None, own_threshold=None)
    return None


def resize_page(recipe: Recipe, longest: int, least: int = _LEAST_SIDE) -> None:
    _resize(recipe, limit_side_len=least)
    recipe.amend(longest=longest)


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


def _text_map(
    recipe: Recipe,
    thresh: Share = 0.3,
    box_thresh: Share = 0.6,
    unclip_ratio: PositiveFloat = 2.0,
    use_dilation: bool = False,
    score_mode: Literal["fast", "slow"] = "fast",
    box_type: Literal["quad", "poly"] = "quad",
    max_candidates: Any = None,  # it only bounds Paddle's time, and loses a full page's lines
) -> None:
    if box_type == "poly":
        recipe.task, recipe.threshold, recipe.labels = "segmentation", thresh, [*_OF_MASK]
        recipe.notes.append(
            "The result is the mask of text. Curved outlines are not traced from it."
        )
        return
    recipe.threshold, recipe.labels = box_thresh, ["text"]
    recipe.tracing = {
        "pixel_threshold": thresh,
        "unclip": unclip_ratio,
        "dilates": use_dilation,
        "scores_outline": score_mode == "slow",
    }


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
    recipe.amend(longest=LONGEST_LINE)


def _characters(
    recipe: Recipe, character_dict: list[str] | None = None, use_space_char: bool = True
) -> None:
    recipe.task = "text_recognition"
    recipe.labels = ["", *character_dict, *" " * use_space_char] if character_dict else []
