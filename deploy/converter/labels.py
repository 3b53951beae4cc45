"""Fit a list of names to a model's classes."""

import logging

from deploy.card import Readout
from deploy.converter.context import Context
from deploy.converter.readouts import reader_of
from deploy.errors import ConfigError
from deploy.recipes.recipe import Recipe

log = logging.getLogger(__name__)


def labels_for(context: Context, task: str | None, readout: Readout | None) -> list[str]:
    """The user's, which must fit exactly; or else the config's; or else the model's own."""
    recipe, classes = context.recipe, readout.classes if readout else None
    if context.labels:
        labels = _mended(context.labels, task, readout)
        if classes not in (None, len(labels)):
            raise ConfigError(f"--labels gives {_counts(labels, classes)}")
        return labels
    if recipe is None:
        return []
    replaced = context.replaced
    labels = fitted(recipe, task, readout)
    is_alike = replaced and replaced.task in (None, task)
    if not labels and replaced and is_alike and (kept := fitted(replaced, task, readout)):
        return kept
    listed = _mended(recipe.labels, task, readout)
    if recipe.missing_labels and not listed:
        log.warning("%s is not beside the config; give it with --labels.", recipe.missing_labels)
    elif listed and not labels:
        log.warning(
            "The config has %s. Classes go by number; name them with --labels.",
            _counts(listed, classes),
        )
    elif len(labels) < len(listed):
        log.warning(
            "The config has %s. They get the first names, as in Paddle's scripts; if those are "
            "wrong, give others with --labels.",
            _counts(listed, classes),
        )
    return labels


def fitted(recipe: Recipe, task: str | None, readout: Readout | None) -> list[str]:
    """A config's labels, one for each class; or none, if there is no telling which are meant."""
    labels, classes = _mended(recipe.labels, task, readout), readout.classes if readout else None
    if classes is None or len(labels) == classes:
        return labels
    return labels[:classes] if len(labels) > classes and not recipe.is_preset else []


def _mended(labels: list[str], task: str | None, readout: Readout | None) -> list[str]:
    if not (labels and task and readout) or readout.classes in (None, len(labels)):
        return labels
    return reader_of(task).mend_labels(labels, readout)


def _counts(labels: list[str], classes: int | None) -> str:
    return (
        f"{len(labels)} label{'s' * (len(labels) != 1)}, but the model has {classes} "
        f"class{'es' * (classes != 1)}"
    )
