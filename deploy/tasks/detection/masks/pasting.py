"""Make masks from a graph's small maps, by the steps that the card names.

Along each axis, the steps together are one matrix. It is applied only where the map is high enough.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from deploy.backend.stages.base import Tensors
from deploy.card.readouts import Pasting
from deploy.geometry.placement import Placement
from deploy.media.strips import strips
from deploy.tasks.detection.masks.patch import Patch


def paste(
    pasting: Pasting, tensors: Tensors, rows: np.ndarray, placement: Placement, is_on_canvas: bool
) -> Iterator[Patch]:
    """For these rows of the graph's. `is_on_canvas`: the steps end there, not on the picture."""
    maps = tensors[pasting.maps]
    maps = maps.reshape(-1, *maps.shape[-2:])
    down, across = (
        _Axis(axis, maps.shape[1 + axis], pasting, tensors, placement, is_on_canvas)
        for axis in range(2)
    )
    for row in rows.tolist():
        values = maps[row].astype(np.float32, copy=False)
        is_high = values > pasting.above
        if not (pasting.steps or is_on_canvas):
            yield Patch.of(
                is_high[: placement.picture[0], : placement.picture[1]], placement.picture
            )
            continue
        top, ys = _reach(down.matrix(row), is_high.any(1))
        left, xs = _reach(across.matrix(row), is_high.any(0))
        flags, wide = np.empty((len(ys), len(xs)), bool), _product(xs, values.T).T
        for some in strips(*flags.shape) if flags.size else ():
            np.greater(_product(ys[some], wide), pasting.above, out=flags[some])
        yield Patch.of(flags, placement.picture, (top, left))


def _reach(matrix: np.ndarray, is_high: np.ndarray) -> tuple[int, np.ndarray]:
    """The first of the lines that draw on a high cell, and all up to the last."""
    lines = np.flatnonzero(matrix[:, is_high].any(1))
    return (int(lines[0]), matrix[lines[0] : lines[-1] + 1]) if len(lines) else (0, matrix[:0])


def _product(matrix: np.ndarray, values: np.ndarray) -> np.ndarray:
    used = matrix.any(0)
    return matrix[:, used] @ values[used]


class _Axis:
    def __init__(
        self,
        axis: int,
        cells: int,
        pasting: Pasting,
        tensors: Tensors,
        placement: Placement,
        is_on_canvas: bool,
    ) -> None:
        self._axis, self._cells = axis, cells
        self._placement, self._is_on_canvas = placement, is_on_canvas
        operands = ((step.op, (step.y, step.x)[axis]) for step in pasting.steps)
        self._steps = [
            (op, tensors[x] if isinstance(x, str) else np.array(x))
            for op, x in operands
            if x is not None
        ]

    def matrix(self, row: int) -> np.ndarray:
        """[the picture's lines, the map's cells]."""
        is_own = any(op in ("weigh", "sample") for op, _ in self._steps)
        return self._built(row) if is_own else self._shared

    @cached_property
    def _shared(self) -> np.ndarray:
        return self._built(0)

    def _built(self, row: int) -> np.ndarray:
        matrix = np.eye(self._cells, dtype=np.float32)
        for op, operand in self._steps:
            if op == "resize":
                matrix = _scaled(matrix, int(operand.item()), len(matrix) / operand.item())
            elif op == "cut":
                matrix = matrix[: int(operand.item())]
            elif op == "weigh":
                matrix = matrix * operand[min(row, len(operand) - 1)].reshape(-1, 1)
            else:
                matrix = _read(matrix, (operand[row].ravel() + 1) * (len(matrix) / 2) - 0.5)
        axis, placement = self._axis, self._placement
        side, scale, offset = placement.picture[axis], placement.scale[axis], placement.offset[axis]
        if self._is_on_canvas:
            zoom = len(matrix) / placement.canvas[axis]
            return _scaled(matrix, side, scale * zoom, offset * zoom)
        # Paddle works the picture's size out from rounded factors, and can be a line off.
        return np.pad(matrix[:side], [(0, max(side - len(matrix), 0)), (0, 0)])


def _scaled(matrix: np.ndarray, count: int, ratio: float, offset: float = 0) -> np.ndarray:
    at = (np.arange(count, dtype=np.float32) + 0.5) * np.float32(ratio) - np.float32(offset + 0.5)
    is_inside = (at > -1) & (at < len(matrix))
    return _read(matrix, np.where(is_inside, at.clip(0, len(matrix) - 1), -1))


def _read(matrix: np.ndarray, at: np.ndarray) -> np.ndarray:
    """Between its lines, with zeros before the first and after the last."""
    padded = np.pad(matrix, [(1, 2), (0, 0)])
    at = np.nan_to_num(at, nan=-1).clip(-1, len(matrix))
    low = np.floor(at)
    share, low = (at - low)[:, None], low.astype(int) + 1
    return padded[low] * (1 - share) + padded[low + 1] * share
