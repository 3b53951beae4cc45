"""PaddleDetection's `infer_cfg.yml`, before and after 2.0, and PaddleX 3's detection layout."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, NonNegativeInt, PositiveInt

from deploy.card import Suppression
from deploy.converter.configs.paddlex import model_name
from deploy.converter.configs.recipe import Recipe
from deploy.converter.configs.transforms import (
    IMAGENET_MEAN,
    IMAGENET_STD,
    OPENCV_CODES,
    PILLOW_CODES,
    Channels,
    Pair,
    Share,
    Transform,
    apply_typed,
    no_effect,
)
from deploy.errors import ConfigError

_KEEP_RATIO_BEFORE_2 = ("RCNN", "RetinaNet", "FCOS", "SOLOv2")
# With these, PaddleX merges or widens the boxes after the graph.
_LAYOUT_SETTINGS = ("layout_nms", "layout_unclip_ratio", "layout_merge_bboxes_mode")
_InterpolationCode = Annotated[int, Field(ge=0, le=4)]


class _NmsSection(BaseModel):
    score_threshold: float = 0.01
    nms_threshold: float = 0.6
    nms_top_k: int = 1000
    keep_top_k: int = 100


class _PaddleDetectionConfig(BaseModel):
    Preprocess: list[dict[str, Any]]
    arch: str = ""
    mask: bool = False
    label_list: list[str] | None = None
    NMS: _NmsSection = _NmsSection()
    draw_threshold: Share | None = None
    Global: Any = None


def read(fields: dict[str, Any], folder: Path) -> Recipe:
    file = _PaddleDetectionConfig.model_validate(fields)
    is_paddlex = model_name(file.Global) is not None
    is_before_2 = any("max_size" in step for step in file.Preprocess)
    recipe = Recipe("detection", file.label_list or [])
    # SOLOv2 sizes both sides of its masks by one factor, which only PaddleDetection's resizing has.
    recipe.resize_by_factors = file.mask or not is_paddlex
    recipe.suppression = Suppression(**file.NMS.model_dump())
    if is_paddlex:  # PaddleDetection's own script takes its threshold from a flag
        recipe.threshold = file.draw_threshold
        recipe.has_reading_order = str(model_name(file.Global)).startswith("PP-DocLayoutV")
        for key in _LAYOUT_SETTINGS:
            if str(fields.get(key)).lower() not in ("none", "false"):
                recipe.refuse(f"the setting {key} is not supported")

    def resize(
        recipe: Recipe,
        target_size: Pair,
        keep_ratio: bool = not is_paddlex,
        interp: _InterpolationCode = 2 if is_paddlex else 1,
    ) -> None:
        if keep_ratio:
            short, long = sorted(target_size)
            recipe.keep_ratio(OPENCV_CODES[interp], short_side=short, long_side=long)
        else:
            recipe.stretch(target_size, OPENCV_CODES[interp])

    def resize_before_2(
        recipe: Recipe,
        target_size: Pair,
        max_size: NonNegativeInt,
        interp: _InterpolationCode = 1,
        use_cv2: bool = True,
        image_shape: Any = None,
        resize_box: Any = None,  # of the training labels
    ) -> None:
        interpolation = (OPENCV_CODES if use_cv2 else PILLOW_CODES)[interp]
        if max_size and file.arch in _KEEP_RATIO_BEFORE_2:
            recipe.keep_ratio(interpolation, short_side=target_size[0], long_side=max_size)
        else:
            recipe.stretch(target_size, interpolation)
        if max_size and image_shape:
            recipe.pad([0.0], (max_size, max_size))

    def pad_stride(recipe: Recipe, stride: int = 32 if is_paddlex else 0) -> None:
        if stride > 0:
            recipe.pad([0.0], stride=stride)
            recipe.tells_padded_size = is_before_2

    def normalize(
        recipe: Recipe,
        mean: Channels = IMAGENET_MEAN,
        std: Channels = IMAGENET_STD,
        is_scale: bool = True,
        norm_type: Literal["mean_std", "none"] | None = "mean_std",
        is_channel_first: bool = False,
    ) -> None:
        recipe.normalise([0.0], [255.0 if is_scale else 1.0])
        if norm_type == "mean_std" or is_paddlex:
            recipe.normalise(mean, std)

    def pad(recipe: Recipe, size: Pair, fill_value: Channels | None = None) -> None:
        recipe.pad(fill_value or [127.5 if is_paddlex else 114.0], size)

    steps: dict[str, Transform] = {
        "Resize": resize_before_2 if is_before_2 else resize,
        "NormalizeImage": normalize,
        "Normalize": normalize,
        "Permute": _permute,
        "PadStride": pad_stride,
        "Pad": pad,
        "WarpAffine": partial(_warp_affine, keep_res=is_paddlex),
        "TopDownEvalAffine": _top_down_affine,
        "EvalAffine": _bottom_up_affine,
        "Decode": no_effect,
    }
    apply_typed(recipe, steps, file.Preprocess)
    return recipe


def _permute(recipe: Recipe, to_bgr: bool = False, channel_first: bool = True) -> None:
    if to_bgr:
        recipe.swap_red_and_blue()


def _warp_affine(
    recipe: Recipe,
    keep_res: bool = False,
    pad: NonNegativeInt = 31,
    input_h: PositiveInt = 512,
    input_w: PositiveInt = 512,
    # These shape the training labels.
    scale: Any = None,
    shift: Any = None,
    down_ratio: Any = None,
) -> None:
    recipe.swap_red_and_blue()
    if not keep_res:
        return recipe.warp((input_h, input_w), warp_spans="long_side")
    if recipe.fittings or recipe.is_normalised or pad & (pad + 1):
        raise ConfigError("it must come first, with a pad that is one less than a power of two")
    recipe.pad([0.0], stride=pad + 1)
    recipe.amend(centred="middles")
    recipe.canvas = input_h, input_w
    recipe.canvas_is_nominal = recipe.is_always_padded = True
    return None


def _top_down_affine(recipe: Recipe, trainsize: Pair, use_udp: bool = False) -> None:
    recipe.task = "pose"
    if use_udp:
        recipe.refuse("the setting use_udp is not supported")
    recipe.warp((trainsize[1], trainsize[0]))


def _bottom_up_affine(recipe: Recipe, size: PositiveInt, stride: Any = None) -> None:
    recipe.task, recipe.canvas = "pose", (size, size)
    recipe.refuse(
        "it is of a bottom-up pose model, whose joints must still be grouped into people. Only "
        "top-down ones predict, such as PP-TinyPose and HRNet"
    )
