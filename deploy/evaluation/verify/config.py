"""Paddle is given the file's pre-processing, so only the folder's config shows a fault in that."""

from pathlib import Path
from typing import NamedTuple

from deploy.card import Card
from deploy.converter import overrides
from deploy.converter.configs import config_beside, read_config
from deploy.errors import ConfigError


class ConfigCheck(NamedTuple):
    lines: list[str]
    mismatch: str | None = None


def against_config(card: Card, folder: Path) -> ConfigCheck:
    path = config_beside(folder)
    if path is None:
        return _not_compared("the folder has no config")
    try:
        recipe = read_config(path)
    except ConfigError as error:
        return _not_compared(str(error))
    if recipe.problems:
        return _not_compared(f"{path.name} is not understood: {'; '.join(recipe.problems)}")
    if card.preprocess is None:
        return _not_compared("the file has none")

    steps, results = overrides.in_pre_processing(card, recipe), overrides.in_results(card, recipe)
    lines = [f"The file departs from {path.name} in:"] if steps or results else []
    lines += [f"  {change}" for change in steps + results]
    if not steps:
        return ConfigCheck([*lines, f"The pre-processing is that of {path.name}."])
    return ConfigCheck(
        lines,
        f"MISMATCH with {path}: the file has other pre-processing. Export the folder again "
        "without --config, or correct that config if it is the one that is wrong.",
    )


def _not_compared(reason: str) -> ConfigCheck:
    return ConfigCheck([f"The pre-processing was not checked: {reason.rstrip('.')}."])
