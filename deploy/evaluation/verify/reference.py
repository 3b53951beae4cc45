"""The oracle's answers for one picture, and the comparison of ours with them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from operator import itemgetter
from typing import Any

import numpy as np

from deploy.backend.model_file import ModelFile
from deploy.backend.runtime.inputs import as_told, graph_inputs
from deploy.backend.stages.base import Stage, Tensors
from deploy.card import Card, Preprocess
from deploy.converter.paddle.program import Program
from deploy.errors import ModelError
from deploy.evaluation.verify.comparison import Comparison
from deploy.evaluation.verify.oracle import Oracle
from deploy.media.pictures.decoding import Pixels
from deploy.tasks.base.predictor import Predictor, runner_of

NETWORK = "the network, which includes normalising"
# For each part of a model, in order, by the words that name it in a message.
PartComparisons = dict[str, Comparison | None]


@dataclass
class Comparisons:
    """What one way of running the model gave. All comparisons must pass; some are reported."""

    reported: list[Comparison] = field(default_factory=list)
    unreported: list[Comparison] = field(default_factory=list)
    fallback: str = ""  # why the answer could not be compared directly, and what was compared

    @property
    def all(self) -> list[Comparison]:
        return self.unreported + self.reported


class Reference:
    """A file is compared by its tensors, and a predictor by its task's `comparison`."""

    @staticmethod
    def watched(card: Card, program: Program) -> list[str]:
        """The inner tensors to look at, which show a fault even if nothing is found."""
        return card.stages[0].outputs

    @staticmethod
    def notes(card: Card) -> list[str]:
        """What the user must be told about how the comparison was made."""
        return []

    def __init__(
        self,
        picture: Pixels,
        file: ModelFile,
        card: Card,
        steps: Preprocess,
        oracle: Oracle,
        comparison: type[Comparison],
    ) -> None:
        self._comparison = comparison
        self.picture, self._file, self.card, self.oracle = picture, file, card, oracle
        self.inputs, self._placement = graph_inputs(
            picture, card.model_copy(update={"preprocess": steps})
        )
        self._told = as_told(self._placement, card)
        self.size = self._placement.canvas  # of the network's input

    @cached_property
    def run(self) -> Tensors:
        """The oracle's tensors."""
        return self.oracle(self.inputs)

    def refusal(self) -> ModelError | None:
        """Why the oracle cannot run on this input, if it cannot."""
        try:
            _ = self.run
        except ModelError as error:
            return error
        return None

    def noisy_runs(self) -> Iterator[Tensors]:
        return self.oracle.with_noise(self.inputs, self.card.pixels, self.run)

    @cached_property
    def self_comparisons(self) -> list[Comparison]:
        """Of the oracle with itself, which its runs with noise then fill."""
        return self.compare_file(self.run).reported

    def compare_file(self, ours: Tensors) -> Comparisons:
        return Comparisons(
            [Comparison(ours[x], itemgetter(x), self.run) for x in self._shared(ours)]
        )

    def compare_predictor(self, predictor: Predictor[Any]) -> Comparisons:
        return self.compare_directly(predictor)

    def compare_directly(self, predictor: Predictor[Any]) -> Comparisons:
        """Compare the result itself, with no fallback where it differs from the oracle's."""
        result = predictor.predict(self.picture, runner_of(predictor).threshold_for_all)
        read = partial(runner_of(predictor).read_outputs, placement=self._placement)
        return Comparisons([self._comparison(result, read, self.run)])

    def postprocessed(self, theirs: np.ndarray, ours: np.ndarray) -> np.ndarray:
        """One of the oracle's tensors, after any post-processing that moved into our graph."""
        return theirs

    def compare_stage(self, stage: Stage, ours: Tensors) -> PartComparisons:
        """For a stage whose outputs are not tensors that the oracle has too."""
        return {}

    def _shared(self, ours: Tensors) -> list[str]:
        names = dict.fromkeys([*self.oracle.outputs, *self.card.stages[0].outputs])
        if not (shared := [name for name in names if name in ours and name in self.run]):
            raise ModelError(
                "the export and its source have no output in common, so they are not the same "
                "model. Give --against the folder or the ONNX file that was exported."
            )
        return shared


class ScoresReference(Reference):
    """For a task whose result is empty on many pictures, so that only the scores show a fault."""

    def compare_predictor(self, predictor: Predictor[Any]) -> Comparisons:
        comparisons = self.compare_directly(predictor)
        scores = runner_of(predictor).tensors_for(self.picture)
        comparisons.reported += self.compare_file(scores).reported
        return comparisons
