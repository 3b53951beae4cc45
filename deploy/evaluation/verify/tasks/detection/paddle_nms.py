"""The NMS of Paddle's program: its limits, its candidates, and what it makes of ours.

However chaotic a network is, its boxes follow exactly from its candidates.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from deploy.backend.stages.base import Tensors
from deploy.card import Card, Nms
from deploy.converter.paddle.program import Program
from deploy.evaluation.verify.comparison import Comparison
from deploy.evaluation.verify.paddle_runner import import_paddle
from deploy.evaluation.verify.tasks.detection.comparison import BoxComparison
from deploy.evaluation.verify.tasks.detection.pairing import (
    SAME_SCORE,
    SCORE_TOLERANCE,
    NmsLimits,
    pair,
)
from deploy.geometry.detector_outputs import Candidates, Rows
from deploy.tasks.detection.result import Detections

RowReader = Callable[[Rows], Detections]

_OPERATORS = ("multiclass_nms", "multiclass_nms3", "matrix_nms")
_MOST_CANDIDATES = 50_000
_HARD_SETTINGS = (
    "score_threshold",
    "nms_top_k",
    "keep_top_k",
    "nms_threshold",
    "normalized",
    "nms_eta",
    "background_label",
)
_MATRIX_SETTINGS = (
    "score_threshold",
    "post_threshold",
    "nms_top_k",
    "use_gaussian",
    "gaussian_sigma",
    "background_label",
    "normalized",
)


class PaddleNms:
    def __init__(self, program: Program, card: Card) -> None:
        ops = [op for op in program.body.walk() if op.type in _OPERATORS]
        # A graph that ends before NMS is given the predictor's.
        added = [s.suppression.model_dump() for s in card.stages if isinstance(s, Nms)]
        self.limits = NmsLimits.of([op.attrs for op in ops] or added)
        self._op = ops[0] if len(ops) == 1 else None
        self.inputs = list(self._op.reads())[:2] if self._op else []

    def candidates(self, tensors: Tensors) -> Candidates | None:
        if not self.inputs or not tensors.keys() >= set(self.inputs):
            return None
        boxes, scores = (tensors[name] for name in self.inputs)
        return Candidates.of(boxes, scores, 0)

    def limits_of(self, found: Detections, run: Tensors, read: RowReader) -> NmsLimits:
        """With the candidates that could have taken the last places of a full list."""
        theirs, least = self.candidates(run), self._least_score(found)
        is_plain = self._op and self._op.type != "matrix_nms"  # which lowers scores
        if not (is_plain and theirs and len(found) in self.limits.lengths):
            return self.limits
        pool = read(theirs.above(least))
        # Some graphs move their boxes after NMS.
        has_all = pair(found, pool, NmsLimits()).paired == len(found)
        return replace(self.limits, candidates=pool) if has_all else self.limits

    def compare_candidates(
        self, ours: Candidates, run: Tensors, read: RowReader, found: Detections
    ) -> Comparison | None:
        """Those that bear on the boxes `found`, unless they are too many."""
        least = self._least_score(found)
        if not (_are_few(ours, least) and _are_few(self.candidates(run), least)):
            return None

        def theirs(run: Tensors) -> Detections:
            candidates = self.candidates(run)
            assert candidates
            return read(candidates.above(least))

        limits = NmsLimits(scores=frozenset([least]))
        return BoxComparison(read(ours.above(least)), theirs, run, limits)

    def _least_score(self, found: Detections) -> float:
        is_full = len(found) in self.limits.lengths
        last = found.confidence.min(initial=1) - 2 * SCORE_TOLERANCE if is_full else 0
        return max(float(last), self._op.attrs["score_threshold"] if self._op else 0)

    def has_arbitrary_order(self, run: Tensors) -> bool:
        """Matrix NMS takes equal scores in whatever order its sort leaves them."""
        if not (self._op and self._op.type == "matrix_nms" and (theirs := self.candidates(run))):
            return False
        ranked = np.sort(theirs.scores, axis=0)
        is_tied = (ranked[1:] == ranked[:-1]) & (ranked[1:] > self._op.attrs["score_threshold"])
        return bool(is_tied.any())

    def choice(
        self, candidates: Candidates, read: RowReader, like: Detections
    ) -> Detections | None:
        """Paddle's boxes for these, unless they are a two-stage model's.

        Where chance decides which of equal scores make `keep_top_k`, those `like` ours do.
        """
        if not self._op or candidates.boxes.ndim != 2:
            return None
        paddle, (boxes, scores), attrs = import_paddle("paddle"), candidates, self._op.attrs
        if self._op.type != "matrix_nms":
            inputs = (paddle.to_tensor(np.ascontiguousarray(x[None])) for x in (boxes, scores.T))
            given = {"nms_eta": 1.0, "normalized": True} | attrs
            rows = paddle._C_ops.multiclass_nms3(*inputs, None, *map(given.get, _HARD_SETTINGS))[0]
            return read(Rows.unpack(np.asarray(rows)))
        # Steps too small for float32 put the earlier of two equal boxes first, and change no more.
        ordered = scores.T * (1 - np.arange(len(boxes)) * 1e-14)
        inputs = (paddle.to_tensor(x[None], "float64") for x in (boxes, ordered))
        settings = {name: attrs[name] for name in _MATRIX_SETTINGS}
        rows = paddle.vision.ops.matrix_nms(*inputs, keep_top_k=-1, **settings)[0]
        return _cut(Rows.unpack(np.asarray(rows, np.float32)), attrs["keep_top_k"], read, like)


def _are_few(candidates: Candidates | None, least: float) -> bool:
    return bool(candidates and np.count_nonzero(candidates.scores > least) <= _MOST_CANDIDATES)


def _cut(rows: Rows, most: int, read: RowReader, like: Detections) -> Detections:
    if not 0 < most < rows.length:
        return read(rows)
    rows = rows.pick(np.argsort(-rows.confidence, kind="stable"))
    last = rows.confidence[most - 1]
    found = read(rows.pick(rows.confidence >= last - SAME_SCORE))
    is_sure = found.confidence > last + SAME_SCORE
    is_ours = pair(like, found, NmsLimits()).theirs.is_paired
    return found[np.sort(np.lexsort((~is_ours, ~is_sure))[: len(read(rows.pick(slice(most))))])]
