"""The values that configs hold, as the toolkits spell them."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field, PositiveInt

from deploy.card import Interpolation

IMAGENET_MEAN = [0.485, 0.456, 0.406]
IMAGENET_STD = [0.229, 0.224, 0.225]
# By each library's own numbers.
OPENCV_CODES: list[Interpolation] = ["nearest", "linear", "cubic", "area", "lanczos"]
PILLOW_CODES: list[Interpolation] = [
    "pil_nearest",
    "pil_lanczos",
    "pil_linear",
    "pil_cubic",
    "pil_box",
    "pil_hamming",
]
_OTHER_NAMES = {"bilinear": "linear", "bicubic": "cubic", "lanczos4": "lanczos"}


def interpolation_name(typed: object, is_pillow: bool = False) -> str:
    name = str(typed).lower()
    by_code = {str(i): x for i, x in enumerate(PILLOW_CODES if is_pillow else OPENCV_CODES)}
    return by_code.get(name) or "pil_" * is_pillow + _OTHER_NAMES.get(name, name)


def _number(value: Any) -> Any:
    """Read text such as `1.0/255.0`."""
    if isinstance(value, str) and "/" in value:
        top, _, bottom = value.partition("/")
        if not float(bottom):
            raise ValueError("division by zero")
        return float(top) / float(bottom)
    return value


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _paired(value: Any) -> Any:
    return _listed(value) * 2 if len(_listed(value)) == 1 else value


Number = Annotated[float, Field(allow_inf_nan=False), BeforeValidator(_number)]
Share = Annotated[float, Field(ge=0, le=1)]
Channels = Annotated[list[Number], Field(min_length=1), BeforeValidator(_listed)]
Pair = Annotated[tuple[PositiveInt, PositiveInt], BeforeValidator(_paired)]
Resampling = Annotated[Interpolation, BeforeValidator(lambda typed: interpolation_name(typed))]
