"""Detectors' tables of boxes: Paddle's rows, and the candidates of those made elsewhere."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from deploy.card import Layout
from deploy.errors import ModelError

WIDTH, ROTATED_WIDTH = 6, 10
_NOTHING_FOUND = (1, 1)  # the shape that older NMS operators give in place of an empty table


class Rows(NamedTuple):
    """The table's columns. Nothing else knows their order."""

    class_id: np.ndarray
    confidence: np.ndarray
    xyxy: np.ndarray

    @classmethod
    def unpack(cls, table: np.ndarray, is_box_first: bool = False) -> "Rows":
        """Other toolkits put the box first, and then the score and the class."""
        if table.shape == _NOTHING_FOUND:
            table = np.empty((0, WIDTH), table.dtype)
        if table.shape[1:] not in ((WIDTH,), (ROTATED_WIDTH,)):
            raise ModelError(
                f"the model gives a table of {'×'.join(map(str, table.shape))}, where a detector "
                f"has {WIDTH} columns: class, score and box. Open the file with deploy.Network."
            )
        if is_box_first:
            return cls(table[:, -1], table[:, -2], table[:, :-2])
        return cls(table[:, 0], table[:, 1], table[:, 2:])

    def pack(self) -> np.ndarray:
        table = np.empty((self.length, 2 + self.xyxy.shape[1]), np.float32)
        table[:, 0], table[:, 1], table[:, 2:] = self
        return table

    @property
    def length(self) -> int:
        return len(self.class_id)

    @property
    def outline(self) -> np.ndarray:
        return self.xyxy

    def pick(self, rows: np.ndarray | slice) -> "Rows":
        return Rows(self.class_id[rows], self.confidence[rows], self.xyxy[rows])


class Candidates(NamedTuple):
    """What NMS chooses from."""

    boxes: np.ndarray  # [n, 4], [n, classes, 4], or [n, 8] if they are rotated
    scores: np.ndarray  # [n, classes]

    @classmethod
    def of(cls, boxes: np.ndarray, scores: np.ndarray, picture: int) -> "Candidates":
        """From the inputs of Paddle's NMS, which hold a batch or else one picture's proposals."""
        return cls(boxes[picture], scores[picture].T) if scores.ndim == 3 else cls(boxes, scores)

    def boxes_at(self, source: np.ndarray, class_id: np.ndarray) -> np.ndarray:
        return self.boxes[source] if self.boxes.ndim == 2 else self.boxes[source, class_id]

    def above(self, least: float) -> Rows:
        source, class_id = np.nonzero(self.scores > least)
        return Rows(class_id, self.scores[source, class_id], self.boxes_at(source, class_id))


def split(outputs: Sequence[np.ndarray], is_transposed: bool) -> tuple[np.ndarray, np.ndarray]:
    """One picture's boxes [n, 4], and all the scores of each, as they are."""
    values = outputs[-1].T if is_transposed else outputs[-1]
    return (
        (outputs[0].reshape(-1, 4), values) if len(outputs) > 1 else (values[:, :4], values[:, 4:])
    )


def candidates_in(outputs: Sequence[np.ndarray], layout: Layout, floor: float) -> Candidates:
    """Those that can score above `floor`."""
    boxes, scores = split(outputs, layout.is_transposed)
    kept = np.flatnonzero((scores[:, 0] if layout.has_objectness else scores.max(1)) > floor)
    boxes, scores = boxes[kept], scores[kept]
    if layout.has_centres:
        boxes = np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2])
    return Candidates(boxes, scores[:, 1:] * scores[:, :1] if layout.has_objectness else scores)
