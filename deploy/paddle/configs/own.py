"""This project's own config layout, which the presets use."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, PositiveInt

from deploy.card import Task
from deploy.errors import ConfigError
from deploy.paddle.configs.recipe import Channels, Number, Pair, Recipe, Resampling


class _File(BaseModel):
    model_config = ConfigDict(extra="forbid")

    task: Task
    size: Pair | None = None
    fit: Literal["stretch", "pad", "crop"] = "stretch"
    short_side: PositiveInt | None = None
    interpolation: Resampling = "linear"
    colour: Literal["RGB", "BGR"] = "RGB"
    scale: Number = 1 / 255
    mean: Channels = [0.0]
    std: Channels = [1.0]
    pad_value: Channels | None = None
    multi_label: bool = False
    labels: list[str] | None = None


def read(fields: dict[str, Any], folder: Path) -> Recipe:
    file = _File.model_validate(fields)
    recipe = Recipe(
        file.task,
        file.labels or [],
        colour=file.colour,
        interpolation=file.interpolation,
        multi_label=file.multi_label,
    )
    if file.fit == "crop":
        if file.size is None:
            raise ConfigError("fit: crop needs a size")
        recipe.keep_ratio(file.short_side or max(file.size), None, file.interpolation)
        recipe.crop(file.size)
    else:
        recipe.fit, recipe.size = file.fit, file.size
    if file.fit == "pad" and file.pad_value:
        recipe.pad(file.pad_value)
    recipe.scale(file.scale)
    recipe.normalise(file.mean, file.std)
    return recipe
