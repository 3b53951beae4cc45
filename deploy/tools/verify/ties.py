"""Matrix NMS of equal scores, which Paddle takes in whatever order its sort leaves them.

Its boxes then change with the last bit of its own input, and no runtime can repeat them. So the
two halves are compared apart: the candidates with Paddle's, and the boxes with what Paddle's NMS
makes of those candidates once they have an order.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deploy.paddle.program import Program
from deploy.results import Detections
from deploy.runtime.decode.detections import Candidates
from deploy.runtime.engine import Tensors
from deploy.tools.verify.oracle import import_paddle
from deploy.tools.verify.tally import SCORE_TOLERANCE, boxes_missed

Reader = Callable[[NDArray[Any]], Detections]  # of rows
# Two NMSs of the same candidates differ by rounding alone. At the usual tolerance, saturated scores
# would all tie with the last, and any boxes would pass.
SAME_INPUT_TOLERANCE = 1e-5
_MOST_CANDIDATES = 4000  # each is compared with all the others
_SETTINGS = (
    "score_threshold", "post_threshold", "nms_top_k", "keep_top_k", "use_gaussian",
    "gaussian_sigma", "background_label", "normalized",
)  # fmt: skip


class MatrixNms:
    """A program's matrix_nms, if it has one. `inputs` names its boxes and its scores."""

    def __init__(self, program: Program) -> None:
        op = next((op for op in program.body.ops if op.type == "matrix_nms"), None)
        self.inputs = list(op.reads()) if op else []
        self._settings = {name: op.attrs[name] for name in _SETTINGS} if op else {}

    def candidates(self, tensors: Tensors) -> Candidates | None:
        if not self.inputs or not tensors.keys() >= set(self.inputs):
            return None
        boxes, scores = (tensors[name][0] for name in self.inputs)
        return Candidates(boxes, scores.T)

    def has_ties(self, candidates: Candidates) -> bool:
        ranked = np.sort(candidates.scores, axis=0)
        is_tied = (ranked[1:] == ranked[:-1]) & (ranked[1:] > self._settings["score_threshold"])
        return bool(is_tied.any())

    def in_order(self, ours: Candidates, theirs: Candidates, read: Reader) -> Detections | None:
        """Paddle's boxes for our candidates, or None if those differ from its own."""
        found = read(self._run(ours))
        is_full = len(found) == self._settings["keep_top_k"]
        # Only better candidates bear on a box.
        last = found.confidence[-1] - 2 * SCORE_TOLERANCE if is_full else 0
        least = max(float(last), self._settings["score_threshold"])
        own, paddles = (read(_rows_above(each, least)) for each in (ours, theirs))
        are_few = max(len(own), len(paddles)) <= _MOST_CANDIDATES
        return found if are_few and not boxes_missed(own, paddles) else None

    def _run(self, candidates: Candidates) -> NDArray[Any]:
        paddle, (boxes, scores) = import_paddle("paddle"), candidates
        # Steps too small for float32 put the earlier of two equal boxes first, and change no more.
        ordered = scores.T * (1 - np.arange(len(boxes)) * 1e-14)
        inputs = (paddle.to_tensor(x[None], "float64") for x in (boxes, ordered))
        rows = paddle.vision.ops.matrix_nms(*inputs, **self._settings)[0]
        return np.asarray(rows, np.float32)


def _rows_above(candidates: Candidates, least: float) -> NDArray[Any]:
    box, label = np.nonzero(candidates.scores > least)
    return np.column_stack([label, candidates.scores[box, label], candidates.boxes[box]])
