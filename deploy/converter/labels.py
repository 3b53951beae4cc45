"""Fit a list of names to a model's classes."""

import logging

from deploy.card import Readout
from deploy.converter.readouts import reader_of
from deploy.errors import ConfigError
from deploy.recipes.recipe import Recipe

log = logging.getLogger(__name__)


def labels_for(
    given: list[str], recipe: Recipe | None, task: str | None, readout: Readout | None
) -> list[str]:
    """`given` are the user's, which replace the config's and must fit exactly."""
    labels = given or (recipe.labels if recipe else [])
    if (
        not (labels and task and readout)
        or readout.classes is None
        or readout.classes == len(labels)
    ):
        return labels
    classes, labels = readout.classes, reader_of(task).mend_labels(labels, readout)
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
