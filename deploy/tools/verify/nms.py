"""The NMS of Paddle's program: its limits, its candidates, and what it makes of ours.

However chaotic a network is, its boxes follow exactly from its candidates.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deploy.card import Card, Nms
from deploy.paddle.program import Program
from deploy.results import Detections
from deploy.runtime.decode.detections import Candidates
from deploy.runtime.engine import Tensors
from deploy.tools.verify.comparisons import BoxComparison, Comparison
from deploy.tools.verify.oracle import import_paddle
from deploy.tools.verify.pairing import SCORE_TOLERANCE, Limits

RowReader = Callable[[NDArray[Any]], Detections]

_OPERATORS = ("multiclass_nms", "multiclass_nms3", "matrix_nms")
_MOST_CANDIDATES = 4000  # each is compared with all the others
_HARD_SETTINGS = (
    "score_threshold", "nms_top_k", "keep_top_k", "nms_threshold", "normalized", "nms_eta",
    "background_label",
)  # fmt: skip
_MATRIX_SETTINGS = (
    "score_threshold", "post_threshold", "nms_top_k", "keep_top_k", "use_gaussian",
    "gaussian_sigma", "background_label", "normalized",
)  # fmt: skip


class PaddleNms:
    def __init__(self, program: Program, card: Card) -> None:
        ops = [op for op in program.body.walk() if op.type in _OPERATORS]
        # A graph that ends before NMS is given the predictor's.
        added = [s.suppression.model_dump() for s in card.stages if isinstance(s, Nms)]
        self.limits = Limits.of([op.attrs for op in ops] or added)
        self._op = ops[0] if len(ops) == 1 else None
        self.inputs = list(self._op.reads())[:2] if self._op else []

    def candidates(self, tensors: Tensors) -> Candidates | None:
        if not self.inputs or not tensors.keys() >= set(self.inputs):
            return None
        boxes, scores = (tensors[name] for name in self.inputs)
        return Candidates.of(boxes, scores, 0)

    def compare_candidates(
        self, ours: Candidates, run: Tensors, read: RowReader, found: Detections
    ) -> Comparison | None:
        """Those that bear on the boxes `found`, unless they are too many."""
        if not (self._op and (theirs := self.candidates(run))):
            return None
        is_full = len(found) in self.limits.lengths
        last = found.confidence.min(initial=1) - 2 * SCORE_TOLERANCE if is_full else 0
        least = max(float(last), self._op.attrs["score_threshold"])
        if max(np.count_nonzero(x.scores > least) for x in (ours, theirs)) > _MOST_CANDIDATES:
            return None

        def above(candidates: Any) -> Detections:
            box, label = np.nonzero(candidates.scores > least)
            boxes = candidates.boxes[(box, label) if candidates.boxes.ndim == 3 else box]
            return read(np.column_stack([label, candidates.scores[box, label], boxes]))

        limits = Limits(scores=frozenset([least]))
        return BoxComparison(above(ours), lambda run: above(self.candidates(run)), run, limits)

    def leaves_order_to_chance(self, run: Tensors) -> bool:
        """Matrix NMS takes equal scores in whatever order its sort leaves them."""
        if not (self._op and self._op.type == "matrix_nms" and (theirs := self.candidates(run))):
            return False
        ranked = np.sort(theirs.scores, axis=0)
        is_tied = (ranked[1:] == ranked[:-1]) & (ranked[1:] > self._op.attrs["score_threshold"])
        return bool(is_tied.any())

    def repeat(self, candidates: Candidates) -> NDArray[Any] | None:
        """The rows that Paddle chooses from these, unless they are a two-stage model's."""
        if not self._op or candidates.boxes.ndim != 2:
            return None
        paddle, (boxes, scores), attrs = import_paddle("paddle"), candidates, self._op.attrs
        if self._op.type != "matrix_nms":
            inputs = (paddle.to_tensor(np.ascontiguousarray(x[None])) for x in (boxes, scores.T))
            settings = (({"nms_eta": 1.0, "normalized": True} | attrs)[x] for x in _HARD_SETTINGS)
            return np.asarray(paddle._C_ops.multiclass_nms3(*inputs, None, *settings)[0])
        # Steps too small for float32 put the earlier of two equal boxes first, and change no more.
        ordered = scores.T * (1 - np.arange(len(boxes)) * 1e-14)
        inputs = (paddle.to_tensor(x[None], "float64") for x in (boxes, ordered))
        rows = paddle.vision.ops.matrix_nms(*inputs, **{x: attrs[x] for x in _MATRIX_SETTINGS})[0]
        return np.asarray(rows, np.float32)
