"""The oracle's boxes for one picture, and the comparison of ours with them."""

from collections.abc import Callable
from functools import cached_property, partial
from operator import itemgetter
from typing import Any

import numpy as np

from deploy.backend.runtime.reference import run_alone
from deploy.backend.stages.base import Batch, Stage, Tensors
from deploy.backend.stages.foreign import ForeignStage
from deploy.backend.stages.nms import NmsStage
from deploy.backend.stages.plan import plan_stages
from deploy.backend.stages.yolo.stage import YoloDecoding
from deploy.card import Card, Nms, Table
from deploy.card.readouts import DetectionReadout, Pasting
from deploy.converter.paddle.program import Program
from deploy.evaluation.verify.comparison import Comparison
from deploy.evaluation.verify.reference import (
    NETWORK,
    Comparisons,
    PartComparisons,
    Reference,
)
from deploy.evaluation.verify.tasks.detection.comparison import (
    BoxComparison,
    InstanceMaskComparison,
    JointComparison,
)
from deploy.evaluation.verify.tasks.detection.paddle_nms import PaddleNms
from deploy.evaluation.verify.tasks.detection.pairing import NmsLimits
from deploy.geometry.detector_outputs import Candidates, Rows
from deploy.geometry.nms import suppress
from deploy.tasks.base.predictor import Predictor, runner_of
from deploy.tasks.detection.reading import (
    Masks,
    detections_from,
    masks_in,
    read_detections,
    rows_in,
)
from deploy.tasks.detection.result import Detections

# Two NMSs of the same candidates differ by rounding alone.
_SAME_INPUT_TOLERANCE = 1e-5
_COMPARED_SEPARATELY = (
    "equal scores make Paddle's own choice of boxes arbitrary, so the candidates and the NMS were "
    "compared with Paddle's separately."
)


def _adjusted_inputs(card: Card) -> list[str]:
    """YOLO truncates im_shape / scale_factor, which can lose a pixel of the picture's size."""
    is_yolo = any(isinstance(stage, Nms) and stage.heads for stage in card.stages)
    return [name for name, role in card.inputs.items() if role == "scale" and is_yolo]


def _decoding(card: Card) -> Nms | Table | None:
    """The last stage, if it is one that a graph may leave to whoever runs it."""
    last = card.stages[-1]
    if isinstance(last, Table) or (isinstance(last, Nms) and (last.layout or last.heads)):
        return last
    return None


def _unordered(card: Card) -> list[str]:
    """Tensors whose rows the graph has ranked by score, so that rounding can swap them."""
    last = _decoding(card)
    is_ranked = isinstance(last, Table) or (last and last.suppression.method == "none")
    return last.inputs if last and is_ranked else []


class BoxReference(Reference):
    @staticmethod
    def watched(card: Card, program: Program) -> list[str]:
        hidden = card.readout.tensors if card.single_input and card.readout else []
        return [*card.stages[0].outputs, *hidden, *PaddleNms(program, card).inputs]

    @staticmethod
    def notes(card: Card) -> list[str]:
        return [
            f"The input {name} was adjusted, for Paddle and the file, so that YOLO's rounding down "
            "takes no pixel off the picture's size. The fast path uses the true size."
            for name in _adjusted_inputs(card)
        ]

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        card = self.card
        assert isinstance(card.readout, DetectionReadout)
        self._readout = card.readout
        for name in _adjusted_inputs(card):  # aim at the middle of the pixel
            self.inputs[name][:] = np.divide(self._told.resized, np.add(self._told.picture, 0.5))
        self._nms, self._table = PaddleNms(self.oracle.program, card), card.readout.tensors[0]
        self._read = partial(detections_from, card=card, placement=self._placement, threshold=0)

    def compare_file(self, ours: Tensors) -> Comparisons:
        shared, comparisons = self._shared(ours), Comparisons()
        last = None if self._table in self.run else _decoding(self.card)
        if self._table in shared or last:
            comparisons = self._compare_objects(
                self._boxes_in(ours), partial(self._nms.candidates, ours)
            )
        ends = last.inputs if last else self._nms.inputs if self.card.ends_before else []
        names = {*self.card.stages[0].outputs, *ends} - {self._table, *_unordered(self.card)}
        inner = [x for x in self.run if x in names and x in ours]
        comparisons.reported += [
            Comparison(ours[name], itemgetter(name), self.run) for name in inner
        ]
        return comparisons

    def compare_predictor(self, predictor: Predictor[Any]) -> Comparisons:
        found = predictor.predict(self.picture, runner_of(predictor).threshold_for_all)
        return self._compare_objects(
            found, lambda: self._candidates(runner_of(predictor).tensors_for(self.picture))
        )

    def compare_directly(self, predictor: Predictor[Any]) -> Comparisons:
        found = predictor.predict(self.picture, runner_of(predictor).threshold_for_all)
        boxes = BoxComparison(found, self._boxes_in, self.run, self._limits)
        return Comparisons([boxes, *self._compare_extras(found)])

    def _compare_objects(
        self, found: Detections, our_candidates: Callable[[], Candidates | None]
    ) -> Comparisons:
        comparisons = self._compare_boxes(found, our_candidates)
        comparisons.reported += self._compare_extras(found)
        return comparisons

    def _compare_extras(self, found: Detections) -> list[Comparison]:
        kinds = {InstanceMaskComparison: found.patches, JointComparison: found.keypoints}
        return [kind(found, self._boxes_in, self.run) for kind, x in kinds.items() if x is not None]

    @cached_property
    def _batch(self) -> Batch:
        return Batch([self._told] * self.card.batch, 1, 0)

    def _run_alone(self, stage: Stage, run: Tensors) -> Tensors:
        if isinstance(stage, ForeignStage | NmsStage):
            return stage.run(run, self._batch, None)
        return run_alone(stage, self._file.at_size(self.size), run, self._batch)

    def compare_stage(self, stage: Stage, ours: Tensors) -> PartComparisons:
        if isinstance(stage, YoloDecoding):
            # A CPU decodes within the network's call. Paddle's heads tell the two apart.
            has_heads = self.run.keys() >= set(stage.inputs)
            decoded = self._run_alone(stage, self.run) if has_heads else None
            parts = {"the decoding of YOLO's heads": decoded, NETWORK: ours}
            compare = partial(
                self._nms.compare_candidates,
                run=self.run,
                read=self._read,
                found=self._boxes_in(self.run),
            )
            return {
                part: compare(found)
                for part, x in parts.items()
                if x and (found := self._candidates(x))
            }
        if isinstance(stage, NmsStage) and stage.outputs == self.card.stages[-1].outputs:
            rows = self._read(Rows.unpack(ours[stage.outputs[0]]))
            boxes = self._compare_boxes(rows, partial(self._candidates, ours))
            return {"NMS": boxes.all[-1 if boxes.fallback else 0]}
        return {}

    @cached_property
    def _limits(self) -> NmsLimits:
        return self._nms.limits_of(self._boxes_in(self.run), self.run, self._read)

    def _compare_boxes(
        self, found: Detections, our_candidates: Callable[[], Candidates | None]
    ) -> Comparisons:
        """Boxes that differ from Paddle's must at least be what its NMS makes of our candidates."""
        nms, whole = self._nms, BoxComparison(found, self._boxes_in, self.run, self._limits)
        pairing = whole.pair(found, whole.theirs)
        if pairing.paired == pairing.total or not (ours := our_candidates()):
            return Comparisons([whole])
        if not (choice := self._compare_with_paddle_nms(ours, found)):
            return Comparisons([whole])
        if nms.has_arbitrary_order(self.run):
            # Paddle then differs from itself by more than a fault would, which excuses too much.
            candidates = nms.compare_candidates(ours, self.run, self._read, choice.theirs)
            return (
                Comparisons([choice], [candidates], _COMPARED_SEPARATELY)
                if candidates
                else Comparisons([whole])
            )
        # Some graphs work on the rows after NMS.
        own = self._compare_with_paddle_nms(nms.candidates(self.run), whole.theirs)
        return Comparisons([whole], [choice] if own and own.is_within_tolerance else [])

    def _compare_with_paddle_nms(
        self, candidates: Candidates | None, found: Detections
    ) -> Comparison | None:
        if not candidates or (chosen := self._nms.choice(candidates, self._read, found)) is None:
            return None
        return BoxComparison(found, lambda _: chosen, self.run, self._limits, _SAME_INPUT_TOLERANCE)

    def _candidates(self, fast_path: Tensors) -> Candidates | None:
        stage = next((x for x in plan_stages(self.card, False) if isinstance(x, NmsStage)), None)
        return stage.candidates(fast_path, 0) if stage else None

    def _boxes_in(self, run: Tensors) -> Detections:
        """The oracle's objects, or the file's. A graph that ends early gets the predictor's."""
        if self._table not in run and _decoding(self.card):
            for stage in plan_stages(self.card, False)[len(self.card.stages) - 1 :]:
                run = run | self._run_alone(stage, run)
            return read_detections(run, 0, self.card, self._placement, 0)
        if self._table not in run and isinstance(last := self.card.stages[-1], Nms):
            return self._read(self._after_nms(last, run))
        if (
            self._readout.values != "rows"
            or (table := run.get(self._table, run[self.oracle.outputs[0]])).ndim == 3
        ):
            rows = rows_in(run, self._readout, 0)
        else:
            rows = Rows.unpack(table)  # the batch holds copies of the picture
            rows = rows.pick(slice(rows.length // self.card.batch))
        return self._read(rows, masks=self._whole_masks(run))

    def _after_nms(self, nms: Nms, run: Tensors) -> Rows:
        rule, outputs = nms.suppression, [run[name] for name in self.oracle.outputs]
        boxes, scores = sorted(outputs[:2], key=lambda x: x.shape[-1] not in (4, 8))
        return suppress(Candidates.of(boxes, scores, 0), rule, rule.score_threshold).rows

    def _whole_masks(self, run: Tensors) -> Masks | None:
        """As the graph itself pastes them."""
        outputs = self.oracle.outputs if self._readout.masks else []
        if not (name := next((x for x in outputs if run[x].ndim == 3), None)):
            return None
        whole = Pasting(maps=name, steps=[], above=0.5)
        return masks_in(run, self.card, self._placement, whole)
