"""One picture, as Paddle, the file and a predictor each answer it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deploy.card import Card, Nms, Preprocess
from deploy.errors import ModelError
from deploy.media.pictures import Pixels
from deploy.results import Detections
from deploy.runtime.decode.detections import Candidates, candidates_of
from deploy.runtime.decode.nms import suppress
from deploy.runtime.detector import detections_from
from deploy.runtime.engine import Tensors
from deploy.runtime.predictor import Predictor
from deploy.runtime.preprocess import as_told, graph_inputs
from deploy.tools.verify.comparisons import BoxComparison, Comparison
from deploy.tools.verify.nms import PaddleNms
from deploy.tools.verify.oracle import Oracle
from deploy.tools.verify.pairing import Limits

# Two NMSs of the same candidates differ by rounding alone.
_SAME_INPUT_TOLERANCE = 1e-5


@dataclass
class Outcome:
    """What one way of running the model gave. All comparisons must pass; some are reported."""

    reported: list[Comparison] = field(default_factory=list)
    unreported: list[Comparison] = field(default_factory=list)
    is_halved: bool = False  # the boxes were compared only through their candidates

    @property
    def all(self) -> list[Comparison]:
        return self.unreported + self.reported


def adjusted_inputs(card: Card) -> list[str]:
    """YOLO truncates im_shape / scale_factor, which can lose a pixel of the picture's size."""
    is_yolo = any(isinstance(stage, Nms) and stage.heads for stage in card.stages)
    return [name for name, role in card.inputs.items() if role == "scale" and is_yolo]


class Trial:
    def __init__(
        self, picture: Pixels, card: Card, steps: Preprocess, oracle: Oracle, nms: PaddleNms
    ) -> None:
        self.picture, self.card, self.nms, self._oracle = picture, card, nms, oracle
        self.inputs, self._placement = graph_inputs(
            picture, card.model_copy(update={"preprocess": steps})
        )
        self.told = told = as_told(self._placement, card)
        for name in adjusted_inputs(card):  # aim at the middle of the pixel
            self.inputs[name][:] = np.divide(told.resized, np.add(told.picture, 0.5))
        self.run = oracle(self.inputs)
        self.read = partial(detections_from, card=card, placement=self._placement, threshold=0)

    def noisy_runs(self) -> Iterator[Tensors]:
        return self._oracle.with_noise(self.inputs, self.card.pixels, self.run)

    @cached_property
    def _limits(self) -> Limits:
        return self.nms.limits_of(self.boxes_in(self.run), self.run, self.read)

    @cached_property
    def of_paddle(self) -> list[Comparison]:
        """Paddle beside itself."""
        return self.of_file(self.run).reported

    def of_file(self, ours: Tensors) -> Outcome:
        card, outcome = self.card, Outcome()
        names = dict.fromkeys([*self._oracle.outputs, *card.stages[0].outputs])
        if not (shared := [name for name in names if name in ours and name in self.run]):
            raise ModelError(
                "the export and the Paddle model have no output in common: they are not one model"
            )
        if card.readout and card.task == "detection":
            if (rows := card.readout.tensors[0]) in shared:
                found = self.read(self._first_picture(ours[rows]))
                outcome = self.of_boxes(found, partial(self.nms.candidates, ours))
            shared = [name for name in shared if name in card.stages[0].outputs and name != rows]
        outcome.reported += [Comparison(ours[name], itemgetter(name), self.run) for name in shared]
        return outcome

    def of_predictor(self, predictor: Predictor[Any]) -> Outcome:
        result = predictor.predict(self.picture, predictor.threshold_for_all)
        if isinstance(result, Detections):
            behind = partial(predictor.tensors_for, self.picture)
            return self.of_boxes(result, lambda: self.fast_candidates(behind()))
        read = partial(predictor.read_outputs, placement=self._placement)
        return Outcome([Comparison(result, read, self.run)])

    def of_boxes(self, found: Detections, behind: Callable[[], Candidates | None]) -> Outcome:
        """Boxes that are not Paddle's must at least be its choice from the candidates `behind`."""
        nms, whole = self.nms, BoxComparison(found, self.boxes_in, self.run, self._limits)
        pairing = whole.pair(found, whole.theirs)
        if pairing.paired == pairing.total or not (ours := behind()):
            return Outcome([whole])
        if not (choice := self._beside_choice_from(ours, found)):
            return Outcome([whole])
        if nms.leaves_order_to_chance(self.run):
            # Paddle then differs from itself by more than a fault would, which excuses too much.
            candidates = nms.compare_candidates(ours, self.run, self.read, choice.theirs)
            return Outcome([choice], [candidates], True) if candidates else Outcome([whole])
        # Some graphs work on the rows after NMS.
        own = self._beside_choice_from(nms.candidates(self.run), whole.theirs)
        return Outcome([whole], [choice] if own and own.is_within_tolerance else [])

    def _beside_choice_from(
        self, candidates: Candidates | None, found: Detections
    ) -> Comparison | None:
        if not candidates or (chosen := self.nms.choice(candidates, self.read, found)) is None:
            return None
        return BoxComparison(found, lambda _: chosen, self.run, self._limits, _SAME_INPUT_TOLERANCE)

    def fast_candidates(self, tensors: Tensors) -> Candidates | None:
        stage = next((stage for stage in self.card.stages if isinstance(stage, Nms)), None)
        return candidates_of(stage, tensors, 0) if stage else None

    def boxes_in(self, run: Tensors) -> Detections:
        """Paddle's boxes. A graph that ends before NMS gets the predictor's."""
        assert self.card.readout
        name, last = self.card.readout.tensors[0], self.card.stages[-1]
        outputs = [run[name] for name in self._oracle.outputs]
        if name not in run and isinstance(last, Nms):
            boxes, scores = sorted(outputs[:2], key=lambda x: x.shape[-1] != 4)
            rule = last.suppression
            return self.read(suppress(boxes[0], scores[0].T, rule, rule.score_threshold))
        return self.read(self._first_picture(run.get(name, outputs[0])))

    def _first_picture(self, rows: NDArray[Any]) -> NDArray[Any]:
        return rows[: len(rows) // self.card.batch]  # the batch holds copies of the picture
