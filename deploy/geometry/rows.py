"""Paddle's table of detections, which has a row for each box: class, score, x1, y1, x2, y2.

A rotated box has four corners in place of those two.
"""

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
