"""The shapes that a model's inputs are fixed at."""

import logging
from dataclasses import dataclass
from typing import Literal

from deploy.card import Preprocess, Role, Size
from deploy.converter.tensor import Shape, Tensor, describe
from deploy.errors import ConfigError
from deploy.paddle.program import Declared
from deploy.recipes.canvas import default_size, preprocess
from deploy.recipes.recipe import Recipe

log = logging.getLogger(__name__)


def layout_of(shape: Shape) -> Literal["NCHW", "NHWC"]:
    return "NHWC" if shape[3] in (1, 3) and shape[1] not in (1, 3) else "NCHW"


def channels_first(shape: Shape) -> Shape:
    return shape if layout_of(shape) == "NCHW" else (shape[0], shape[3], shape[1], shape[2])


def preprocess_of(recipe: Recipe, picture: Tensor) -> Preprocess:
    _, channels, height, width = (side or 0 for side in channels_first(picture.shape))
    if channels == 1 and len({*zip(recipe.mean, recipe.std, strict=True)}) > 1:
        log.warning("The network takes grey, so the first channel's mean and deviation are used.")
    return preprocess(recipe, (height, width), layout_of(picture.shape), channels)


@dataclass
class Inputs:
    declared: dict[str, Declared]
    roles: dict[str, Role]
    recipe: Recipe | None = None

    @property
    def picture(self) -> str | None:
        return next((name for name, role in self.roles.items() if role == "pixels"), None)

    @property
    def own_size(self) -> Size | None:
        shape = self.declared[self.picture].shape if self.picture else None
        height, width = channels_first(shape)[2:] if shape else (None, None)
        return (height, width) if height and width else None

    @property
    def own_batch(self) -> int:
        return (self.declared[self.picture].shape[0] if self.picture else None) or 1

    def choose_size(self, asked: Size | None) -> Size | None:
        recipe, declared = self.recipe, self.own_size
        configured = default_size(recipe) if recipe else None
        if asked or not (recipe and declared and configured):
            return asked or configured or declared
        if recipe.is_preset or recipe.problems or not (recipe.size or recipe.canvas):
            return declared
        if declared != configured:
            log.warning(
                "The graph declares %d×%d, but the config resizes to %d×%d. Following the config, "
                "as Paddle does; --size chooses another.",
                *declared,
                *configured,
            )
        return configured

    def fixed_shapes(self, size: Size | None, batch: int | None) -> dict[str, Shape]:
        shapes = {}
        for name, declared in self.declared.items():
            shape = declared.shape
            if shape and (name in self.roles or shape[0] is None):
                shape = (batch or self.own_batch, *shape[1:])
            if name == self.picture:
                if size is None:
                    raise ConfigError(
                        f"the input '{name}' is {describe(declared.shape)}, and no config gives "
                        "its size. Choose one with --size HEIGHTxWIDTH, such as --size 512x512 "
                        "(size=(512, 512) in Python)."
                    )
                channels = shape[1] or (1 if self.recipe and self.recipe.colour == "GREY" else 3)
                is_planar = layout_of(shape) == "NCHW"
                shape = (shape[0], channels, *size) if is_planar else (shape[0], *size, shape[3])
            if None in shape:
                raise ConfigError(
                    f"the input '{name}' is {describe(declared.shape)}, and --size fixes only a "
                    "picture. Give it a fixed shape when you save the model."
                )
            shapes[name] = shape
        return shapes
