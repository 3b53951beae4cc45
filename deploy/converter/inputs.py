"""What each input of a model is, and the shape that it is fixed at."""

import logging
from typing import Literal

from deploy.card import Role, Size
from deploy.converter.tensor import Shape, describe
from deploy.errors import ConfigError
from deploy.paddle.configs.recipe import Recipe
from deploy.paddle.program import Declared

log = logging.getLogger(__name__)

# By name and length.
_ROLES: dict[tuple[str, int | None], Role] = {
    ("im_shape", 2): "resized_size",
    ("scale_factor", 2): "scale",
    ("im_size", 2): "picture_size",
    ("im_info", 3): "resized_info",
    ("im_shape", 3): "picture_info",
}


def roles_of(inputs: dict[str, Declared]) -> dict[str, Role]:
    """Inputs that a predictor could not fill are left out."""
    roles: dict[str, Role] = {}
    pictures = [name for name, declared in inputs.items() if len(declared.shape) == 4]
    if pictures:
        roles["image" if "image" in pictures else pictures[0]] = "pixels"
    for name, declared in inputs.items():
        if len(declared.shape) == 2 and (name, declared.shape[1]) in _ROLES:
            roles[name] = _ROLES[name, declared.shape[1]]
    return roles


def picture_input(inputs: dict[str, Declared]) -> str | None:
    return next((name for name, role in roles_of(inputs).items() if role == "pixels"), None)


def layout_of(shape: Shape) -> Literal["NCHW", "NHWC"]:
    return "NHWC" if shape[3] in (1, 3) and shape[1] not in (1, 3) else "NCHW"


def channels_first(shape: Shape) -> Shape:
    return shape if layout_of(shape) == "NCHW" else (shape[0], shape[3], shape[1], shape[2])


def declared_size(inputs: dict[str, Declared]) -> Size | None:
    name = picture_input(inputs)
    height, width = channels_first(inputs[name].shape)[2:] if name else (None, None)
    return (height, width) if height and width else None


def choose_size(
    inputs: dict[str, Declared], asked: Size | None, recipe: Recipe | None
) -> Size | None:
    declared, configured = declared_size(inputs), recipe.default_size() if recipe else None
    if asked or not (recipe and declared and configured):
        return asked or configured or declared
    if recipe.size_is_a_guess or recipe.size is None:
        return declared
    if declared != configured:
        log.warning(
            "The graph declares %d×%d, but the config resizes to %d×%d. Following the config, "
            "as Paddle does; --size chooses another.", *declared, *configured,
        )  # fmt: skip
    return configured


def fixed_shapes(
    inputs: dict[str, Declared], size: Size | None, batch: int | None
) -> dict[str, Shape]:
    picture, roles, shapes = picture_input(inputs), roles_of(inputs), {}
    default_batch = (inputs[picture].shape[0] if picture else None) or 1
    for name, declared in inputs.items():
        shape = declared.shape
        if shape and (name in roles or shape[0] is None):
            shape = (batch or default_batch, *shape[1:])
        if name == picture:
            if size is None:
                raise ConfigError(
                    f"the input '{name}' is {describe(declared.shape)}, and no config gives its "
                    "size. Choose one with --size HEIGHTxWIDTH, such as --size 512x512."
                )
            is_planar = layout_of(shape) == "NCHW"
            shape = (shape[0], shape[1] or 3, *size) if is_planar else (shape[0], *size, shape[3])
        if None in shape:
            raise ConfigError(
                f"the input '{name}' is {describe(declared.shape)}, and --size fixes only a "
                "picture. Give it a fixed shape when you save the model."
            )
        shapes[name] = shape
    return shapes
