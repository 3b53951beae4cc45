"""Detectors' tables of boxes: Paddle's rows, and the candidates that NMS chooses from."""

from typing import NamedTuple

import numpy as np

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

    boxes: np.ndarray  # [n, 4], [n, classes, 4], or if they are rotated [n, 8] or [n, 5]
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
