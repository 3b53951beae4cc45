"""This project's own config layout, which the presets use."""

import logging
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, PositiveInt

from deploy.card import Colour, Fitting, Role, Task
from deploy.errors import ConfigError
from deploy.recipes.fields import Channels, Number, Pair, Resampling
from deploy.recipes.recipe import Recipe

log = logging.getLogger(__name__)


class _File(BaseModel):
    model_config = ConfigDict(extra="forbid")

    task: Task
    size: Pair | None = None
    fit: Literal["stretch", "pad", "crop"] = "stretch"
    short_side: PositiveInt | None = None
    interpolation: Resampling = "linear"
    colour: Colour = "RGB"
    scale: Number = 1 / 255
    mean: Channels = [0.0]
    std: Channels = [1.0]
    pad_value: Channels | None = None
    multi_label: bool = False
    labels: list[str] | None = None
    inputs: dict[str, Role] = {}


def read(fields: dict[str, Any], folder: Path) -> Recipe:
    file = _File.model_validate(fields)
    recipe = Recipe(
        file.task,
        file.labels or [],
        is_own=True,
        roles=file.inputs,
        colour=file.colour,
        multi_label=file.multi_label,
    )
    for key, fit in (("short_side", "crop"), ("pad_value", "pad")):
        if getattr(file, key) and file.fit != fit:
            log.warning("The config's %s has no effect without `fit: %s`.", key, fit)
    if file.fit == "crop":
        if file.size is None:
            raise ConfigError("fit: crop needs a size")
        recipe.keep_ratio(file.interpolation, short_side=file.short_side or max(file.size))
        recipe.crop(file.size)
    else:
        recipe.fittings = [Fitting(fit=file.fit, interpolation=file.interpolation)]
        recipe.canvas = file.size
    if file.fit == "pad" and file.pad_value:
        recipe.pad(file.pad_value)
    recipe.scale(file.scale)
    recipe.normalise(file.mean, file.std)
    return recipe
