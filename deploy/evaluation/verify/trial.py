"""One picture, as Paddle, the file and a predictor each answer it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from operator import itemgetter
from typing import Any, ClassVar

import numpy as np

from deploy.backend.model_file import ModelFile
from deploy.backend.runtime.inputs import as_told, graph_inputs
from deploy.backend.stages.base import Stage, Tensors
from deploy.card import Card, Preprocess
from deploy.converter.paddle.program import Program
from deploy.errors import ModelError
from deploy.evaluation.verify.comparison import Comparison
from deploy.evaluation.verify.paddle_runner import Oracle
from deploy.media.pictures.decoding import Pixels
from deploy.tasks.base.predictor import Predictor, runner_of

NETWORK = "the network, which includes normalising"
Suspects = dict[str, Comparison | None]  # by the words for a part of the fast path, in order


@dataclass
class Comparisons:
    """What one way of running the model gave. All comparisons must pass; some are reported."""

    reported: list[Comparison] = field(default_factory=list)
    unreported: list[Comparison] = field(default_factory=list)
    detour: str = ""  # why the answer could not be compared directly, and what was done instead

    @property
    def all(self) -> list[Comparison]:
        return self.unreported + self.reported


class Trial:
    """It compares a file's tensors as it is. For a predictor, a task names its `comparison`."""

    comparison: ClassVar[type[Comparison]] = Comparison

    @staticmethod
    def watched(card: Card, program: Program) -> list[str]:
        """The inner tensors of Paddle's to look at, which show a fault even if nothing is found."""
        return card.stages[0].outputs

    @staticmethod
    def notes(card: Card) -> list[str]:
        """What a verdict must say of how it was reached."""
        return []

    def __init__(self, picture: Pixels, card: Card, steps: Preprocess, oracle: Oracle) -> None:
        self.picture, self.card, self._oracle = picture, card, oracle
        self.inputs, self._placement = graph_inputs(
            picture, card.model_copy(update={"preprocess": steps})
        )
        self._told = as_told(self._placement, card)

    @cached_property
    def run(self) -> Tensors:
        """Paddle's tensors."""
        return self._oracle(self.inputs)

    def noisy_runs(self) -> Iterator[Tensors]:
        return self._oracle.with_noise(self.inputs, self.card.pixels, self.run)

    @cached_property
    def of_paddle(self) -> list[Comparison]:
        """Paddle beside itself."""
        return self.of_file(self.run).reported

    def of_file(self, ours: Tensors) -> Comparisons:
        return Comparisons(
            [Comparison(ours[x], itemgetter(x), self.run) for x in self._shared(ours)]
        )

    def of_predictor(self, predictor: Predictor[Any]) -> Comparisons:
        return self.as_it_comes(predictor)

    def as_it_comes(self, predictor: Predictor[Any]) -> Comparisons:
        """The result beside Paddle's, with no detour where it differs."""
        result = predictor.predict(self.picture, runner_of(predictor).threshold_for_all)
        read = partial(runner_of(predictor).read_outputs, placement=self._placement)
        return Comparisons([self.comparison(result, read, self.run)])

    def as_passed(self, theirs: np.ndarray, ours: np.ndarray) -> np.ndarray:
        """One of Paddle's tensors, after any post-processing that moved into our graph."""
        return theirs

    def suspects_in(self, stage: Stage, ours: Tensors, file: ModelFile) -> Suspects:
        """For a stage whose outputs are not tensors that Paddle has too."""
        return {}

    def _shared(self, ours: Tensors) -> list[str]:
        names = dict.fromkeys([*self._oracle.outputs, *self.card.stages[0].outputs])
        if not (shared := [name for name in names if name in ours and name in self.run]):
            raise ModelError(
                "the export and the Paddle model have no output in common: they are not one model"
            )
        return shared
