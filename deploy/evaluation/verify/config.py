"""A file beside its source's config: is its pre-processing the same, and what does a size cost?"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from deploy.card import Card, Preprocess, Size
from deploy.converter import overrides
from deploy.converter.configs import canvas
from deploy.errors import ConfigError
from deploy.evaluation.verify.comparison import AgreementStats
from deploy.evaluation.verify.originals import Original
from deploy.evaluation.verify.reference import Reference
from deploy.evaluation.verify.samples import Sample
from deploy.geometry.scaling import input_size
from deploy.support.wording import counted
from deploy.tasks.base.predictor import Predictor

_ODD_PICTURES = (97, 131), (333, 501), (1081, 607)
_MOST_MEASURED = 8  # pictures, since the toolkit's input can be many times the file's


class ConfigCheck(NamedTuple):
    lines: list[str]
    mismatch: str | None = None
    # The toolkit's pre-processing, where that follows each picture and the file's does not.
    open_steps: Preprocess | None = None


def check_config(card: Card, original: Original, declares_size: bool) -> ConfigCheck:
    """The oracle is given the file's pre-processing, so only the config can show a fault in it."""
    try:
        recipe, name = original.config()
    except ConfigError as error:
        return _not_compared(str(error))
    if recipe.problems:
        return _not_compared(f"{name} is not understood: {'; '.join(recipe.problems)}")
    if (ours := card.preprocess) is None:
        return _not_compared("the file has none")

    theirs = canvas.preprocess(recipe, None, ours.layout, len(ours.mean))
    steps = overrides.in_pre_processing(card, recipe) or _other_input_sizes(ours, theirs)
    results = overrides.in_results(card, recipe)
    lines = [f"The file departs from {name} in:"] if steps or results else []
    lines += [f"  {change}" for change in steps + results]
    if steps:
        return ConfigCheck(
            lines,
            f"MISMATCH with {name}: the file has other pre-processing. Export the model again "
            "without --config, or correct that config if it is the one that is wrong.",
        )
    # A config of one's own that says nothing of sizes leaves them to the graph.
    is_left = recipe.is_own and declares_size and not recipe.states_limits
    if ours.size and recipe.follows_picture and not is_left:
        same = f"The pre-processing is that of {name}, apart from the size."
        return ConfigCheck([*lines, same], open_steps=theirs)
    return ConfigCheck([*lines, f"The pre-processing is that of {name}."])


def _not_compared(reason: str) -> ConfigCheck:
    return ConfigCheck([f"The pre-processing was not checked: {reason.rstrip('.')}."])


def _other_input_sizes(ours: Preprocess, theirs: Preprocess) -> list[str]:
    """To the pixel, since one more row moves every layer's windows."""
    for picture in () if ours.size else _ODD_PICTURES:
        if (new := input_size(picture, ours)) != (old := input_size(picture, theirs)):
            words = "a picture of {}×{}: an input of {}×{}, where the config has {}×{}"
            return [words.format(*picture, *new, *old)]
    return []


class FixedSizeCost:
    """How far a file's one size moves its answers from the oracle's at the toolkit's own input."""

    def __init__(
        self,
        steps: Preprocess,
        oracle: str,
        reference: Callable[[Sample], Reference],
        predictor: Predictor[Any] | None,
    ) -> None:
        self._steps, self._reference, self._predictor = steps, reference, predictor
        self._oracle = oracle
        self._stats, self._measured, self._refused = AgreementStats(True), 0, list[Size]()

    def add(self, sample: Sample) -> None:
        if self._predictor is None or self._measured + len(self._refused) >= _MOST_MEASURED:
            return
        for each in sample.bounded(self._steps).or_rounder():
            reference = self._reference(each)
            if reference.refusal():
                continue
            for comparison in reference.compare_directly(self._predictor).reported:
                comparison.count_changes(self._stats)
            self._measured += 1
            return
        self._refused.append(input_size(sample.size, self._steps))

    def lines(self, card: Card, declares_size: bool, is_int8: bool) -> list[str]:
        assert card.preprocess and card.preprocess.size
        fixed = "The file is fixed at {}×{}, but its toolkit sizes the input by each picture."
        lines = [fixed.format(*card.preprocess.size)]
        if self._measured:
            has_other_shapes = self._stats.largest_error == math.inf
            lines.append(
                f"  Against {self._oracle} at the toolkit's own input, on "
                f"{counted(self._measured, 'picture')}: "
                f"{'the outputs have other shapes' if has_other_shapes else self._stats}."
            )
            lines += ["  That includes what INT8 changes."] * is_int8
        elif self._refused:
            words = "  {} cannot run this model at the toolkit's own input, such as {}×{}."
            return [*lines, words.format(self._oracle, *self._refused[0])]
        else:
            lines.append("  What that changes was not measured, since the file cannot predict.")
        flags = "--size or --single-input" if card.single_input else "--size"
        unless = ", unless the graph has its size built in" if declares_size else ""
        return [
            *lines,
            f"  This is no mismatch. Exporting without {flags} removes the difference{unless}.",
        ]
