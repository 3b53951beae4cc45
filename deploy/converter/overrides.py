"""Where a file's card departs from the config in its model's own folder."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path

import numpy as np

from deploy.card import Card, Preprocess, Size
from deploy.converter.configs import canvas
from deploy.converter.configs.recipe import Recipe
from deploy.converter.make_card import config_labels
from deploy.geometry.placement import Placement

log = logging.getLogger(__name__)

# Between them they meet every kind of limit on a picture's sides.
_PICTURES = (480, 640), (640, 480), (2160, 3840), (300, 2400), (96, 96)
_GREY_LEVELS = 0.5  # less than a picture's own rounding
_MOST_LABELS = 10


def warn(card: Card, own: Recipe, path: Path, has_size: bool, has_labels: bool) -> None:
    """Say what --config changes. What --size and --labels change goes without saying."""
    own = replace(own, labels=[]) if has_labels else own
    changes = in_pre_processing(card, own) + in_results(card, own)
    size = card.preprocess.size if card.preprocess else None
    if size and not (has_size or own.problems) and size != own.stated_size:
        if own.follows_picture:
            changes.insert(0, "size: {}×{}, where the config follows each picture's".format(*size))
        elif own.stated_size:
            sides = (*size, *own.stated_size)
            changes.insert(0, "size: {}×{}, where the config has {}×{}".format(*sides))
    if changes:
        log.warning(
            "--config overrides the model's own config, %s. Leave --config out to use that one.%s",
            path,
            "".join(f"\n  {change}" for change in changes),
        )


def in_pre_processing(card: Card, recipe: Recipe) -> list[str]:
    """For a file of one size, the config is followed on that canvas, so the size is no difference.

    Nor are two spellings of one step, or two ways of rounding it.
    """
    ours = card.preprocess
    if ours is None or recipe.problems:
        return []
    theirs = canvas.preprocess(recipe, ours.size, ours.layout, len(ours.mean))
    if (
        ours.size
        and ours.size != canvas.default_size(recipe)
        and _fills(ours)
        and theirs.fit == "pad"
    ):
        # Pictures that are scaled to fill a canvas of one's own only have another size.
        theirs = theirs.model_copy(update=canvas.NO_LIMITS)
    return [
        f"{what}: {new}, where the config has {old}" for what, new, old in _compared(ours, theirs)
    ]


def _fills(steps: Preprocess) -> bool:
    return steps.fit == "pad" and not any(getattr(steps, limit) for limit in canvas.NO_LIMITS)


def _compared(ours: Preprocess, theirs: Preprocess) -> Iterator[tuple[str, str, str]]:
    if ours.colour != theirs.colour:
        yield "colour", ours.colour, theirs.colour
    for what, new, old in (("mean", ours.mean, theirs.mean), ("std", ours.std, theirs.std)):
        if not np.allclose(new, old, rtol=0, atol=min(_GREY_LEVELS, min(np.abs(theirs.std)) / 100)):
            yield f"{what} in grey levels", _levels(new), _levels(old)
    places = [(_placed(picture, ours), _placed(picture, theirs)) for picture in _PICTURES]
    if moved := [(a, b) for a, b in places if not _lie_alike(a, b)]:
        what = "a picture of {}×{}".format(*moved[0][0].picture)
        in_words = [_place_in_words(place, ours.size is None) for place in moved[0]]
        yield what, in_words[0], in_words[1]
    elif ours.fit == theirs.fit == "pad" and not all(a.fills_canvas for a, _ in places):
        new, old = (x.pad_value[: len(x.mean)] for x in (ours, theirs))
        if not np.allclose(new, old, rtol=0, atol=_GREY_LEVELS):
            yield "padding in grey levels", _levels(new), _levels(old)
    if _interpolations(ours) != _interpolations(theirs):
        yield "interpolation", _interpolations(ours), _interpolations(theirs)


def _levels(values: list[float]) -> str:
    return "[" + ", ".join(f"{value:.6g}" for value in values) + "]"


def _placed(picture: Size, steps: Preprocess) -> Placement:
    whole = Placement.unscaled(picture, picture)
    for fitting in (*steps.earlier, steps):
        whole = whole.then(Placement.of(whole.canvas, fitting))
    return whole


def _lie_alike(a: Placement, b: Placement) -> bool:
    first, second = ([*x.extent, *x.offset, *x.canvas] for x in (a, b))
    return np.allclose(first, second, rtol=0, atol=1)


def _place_in_words(place: Placement, is_open: bool) -> str:
    if place.fills_canvas:
        return "it resized to {}×{}".format(*place.extent)
    is_cut = any(side > most for side, most in zip(place.extent, place.canvas, strict=True))
    ending = "cropped" if is_cut else "centred" if any(place.offset) else "padded"
    words = "it resized to {}×{} and {}".format(*place.extent, ending)
    return words + (" to {}×{}".format(*place.canvas) if is_open else "")


def _interpolations(steps: Preprocess) -> str:
    """A step that only pads has none of its own."""
    fittings = [*steps.earlier, steps]
    resizing = [x for x in fittings if x.only != "shrink" or x.short_side or x.long_side]
    return " and ".join(dict.fromkeys(x.interpolation for x in resizing or fittings))


def in_results(card: Card, recipe: Recipe) -> list[str]:
    """What changes how the network's answer is named or cut."""
    if card.readout is None or recipe.problems:
        return []
    if recipe.task and recipe.task != card.task:
        return [f"task: {card.task}, where the config has {recipe.task}"]
    found = []
    if labels := _other_labels(card.labels, config_labels(recipe, card.task, card.readout)):
        found.append(f"labels: {labels}")
    if recipe.threshold not in (None, card.readout.threshold):
        ours = "the default" if card.readout.threshold is None else f"{card.readout.threshold:g}"
        found.append(f"threshold: {ours}, where the config has {recipe.threshold:g}")
    return found


def _other_labels(ours: list[str], theirs: list[str]) -> str | None:
    if not theirs or ours == theirs:
        return None
    if not ours:
        return f"none, where the config has {len(theirs)}"
    changes = [
        f"class {index} is {repr(new) if new is not None else 'unnamed'} for {old!r}"
        for index, (new, old) in enumerate(zip_longest(ours[: len(theirs)], theirs))
        if new != old
    ]
    if len(changes) > _MOST_LABELS:
        changes[_MOST_LABELS:] = [f"and {len(changes) - _MOST_LABELS} more"]
    return "; ".join(changes)
