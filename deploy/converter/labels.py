"""Fit a list of names to a model's classes."""

import logging

from deploy.card import Readout
from deploy.errors import ConfigError
from deploy.paddle.configs.recipe import Recipe

log = logging.getLogger(__name__)


def labels_for(
    given: list[str], recipe: Recipe | None, readout: Readout | None, is_mask: bool
) -> list[str]:
    """`given` are the user's, which replace the config's and must fit exactly."""
    labels = given or (recipe.labels if recipe else [])
    if not labels or readout is None or readout.classes is None or readout.classes == len(labels):
        return labels
    classes = readout.classes
    if len(labels) > classes and readout.first_class:
        if len(labels) == classes + 1 or _is_background(labels[0]):
            labels = labels[1:]
    elif len(labels) == classes + 1 and readout.values == "rows":
        if readout.background_is_last or _is_background(labels[-1]):
            labels = labels[:-1]
    elif is_mask and len(labels) == 1 and classes == 2 and readout.values != "logits":
        labels = ["background", *labels]
    if len(labels) == classes:
        return labels

    counts = f"{len(labels)} labels, but the model has {classes} classes"
    if given:
        raise ConfigError(f"--labels gives {counts}")
    if len(labels) > classes and recipe and not recipe.is_preset:
        log.warning(
            "The config has %s. They get the first %d names, as in Paddle's scripts; if those are "
            "wrong, give others with --labels.",
            counts,
            classes,
        )
        return labels[:classes]
    log.warning("The config has %s. Classes go by number; name them with --labels.", counts)
    return []


def _is_background(name: str) -> bool:
    return name.strip("_").lower() == "background"
