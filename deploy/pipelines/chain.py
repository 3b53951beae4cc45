"""A second model on each box of a detector."""

from collections.abc import Iterator, Sequence
from copy import copy
from typing import TYPE_CHECKING, Any

import numpy as np

from deploy.card.selection import Threshold
from deploy.errors import ConfigError
from deploy.loading import load_to_print
from deploy.media.pictures.decoding import Picture, Pixels
from deploy.media.pictures.kept import keep
from deploy.tasks.base.predictor import OnError, Predictor, runner_of

if TYPE_CHECKING:
    import deploy


def need_boxes(predictor: Predictor[Any], purpose: str) -> None:
    if not runner_of(predictor).has_boxes:
        raise ConfigError(f"{purpose} needs a detector, and this model is for {predictor.task}")


def chain_of(
    detector: Predictor[Any], models: Sequence[str], orientation: str | None = None, **options: Any
) -> "Chain | None":
    """Each of the `models` runs on the boxes of the one before."""
    if not models:
        return None
    *between, last = models
    second: Predictor[Any] | Chain = load_to_print(last, orientation=orientation, **options)
    for model in reversed(between):
        second = Chain(load_to_print(model, **options), second)
    return Chain(detector, second)


class Chain:
    """Each box's result goes into the column `then`, with None for a box that holds no pixel.

    Boxes and joints are in the whole picture's pixels. `second` may itself be a chain.
    """

    def __init__(self, detector: Predictor[Any], second: "Predictor[Any] | Chain") -> None:
        if isinstance(detector, Chain):
            raise ConfigError(
                "a chain starts with a detector. For three steps: Chain(a, Chain(b, c))"
            )
        need_boxes(detector, "a second step")
        self.detector, self.second = detector, second

    def predict(self, img: Picture, threshold: Threshold | None = None) -> "deploy.Detections":
        pixels = runner_of(self.detector).decode(img)
        found = self.complete(self.detector.predict(pixels, threshold), pixels)
        found._kept = keep(img, pixels, is_needed=False)
        return found

    def stream(
        self, source: Any, threshold: Threshold | None = None, *, on_error: OnError | None = None
    ) -> Iterator["deploy.Detections"]:
        for found in self.detector.stream(source, threshold, on_error=on_error):
            # Through a copy, since a frame keeps the pixels that it is asked for.
            yield self.complete(found, copy(found.frame).image)

    def on_boxes(self, picture: Pixels, found: "deploy.Detections") -> list[Any]:
        """As the second step of another chain."""
        inner = runner_of(self.detector).on_boxes(picture, found)
        return [None if each is None else self.complete(each, picture) for each in inner]

    def complete(self, found: "deploy.Detections", img: Picture) -> "deploy.Detections":
        """The second step alone."""
        found = copy(found)
        found.then = np.empty(len(found), object)
        second = self.second if isinstance(self.second, Chain) else runner_of(self.second)
        if len(found):
            for row, result in enumerate(
                second.on_boxes(runner_of(self.detector).decode(img), found)
            ):
                found.then[row] = result
        return found
