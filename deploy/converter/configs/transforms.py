"""What the readers of configs share: the types of values, and a way to run a list of steps.

A step is a function that changes a recipe, and its signature is its schema.
"""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, PositiveInt, ValidationError, validate_call

from deploy.card import Interpolation, first_problem
from deploy.converter.configs.recipe import Recipe
from deploy.errors import ConfigError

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
Transform = Callable[..., None]


def apply(recipe: Recipe, steps: Mapping[str, Transform], name: object, arguments: Any) -> None:
    """A step that cannot be followed is noted, and the rest are read for what they still tell."""
    if not isinstance(name, str) or name not in steps:
        return recipe.refuse(f"the step {name} is not supported")
    if not isinstance(arguments or {}, dict):
        return recipe.refuse(f"the step {name} should hold settings, not {arguments!r}")
    settings = {str(key): value for key, value in (arguments or {}).items()}
    try:
        _validated(steps[name])(recipe, **settings)
    except ValidationError as error:
        recipe.refuse(f"the step {name}: {first_problem(error)}")
    except ConfigError as error:
        recipe.refuse(f"the step {name}: {error}")


@lru_cache(64)  # building a schema takes far longer than the step itself
def _validated(step: Transform) -> Transform:
    return validate_call(config={"arbitrary_types_allowed": True})(step)


def apply_typed(
    recipe: Recipe, steps: Mapping[str, Transform], entries: list[dict[str, Any]]
) -> None:
    """Steps written as `- {type: Name, setting: value}`."""
    for entry in entries:
        apply(recipe, steps, entry.get("type"), {k: v for k, v in entry.items() if k != "type"})


def apply_named(
    recipe: Recipe, steps: Mapping[str, Transform], entries: list[dict[str, Any]]
) -> None:
    """Steps written as `- Name: {setting: value}`."""
    for entry in entries:
        for name, arguments in entry.items():
            apply(recipe, steps, name, arguments)


def no_effect(recipe: Recipe, **_: Any) -> None:
    """A step that only decodes, moves the channels first, or concerns training labels."""
