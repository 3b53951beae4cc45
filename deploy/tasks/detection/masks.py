"""Objects' masks: made from a graph's small maps, and kept as a bit for each pixel of a box."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deploy.backend.stages.base import Tensors
from deploy.card import Size
from deploy.card.readouts import Pasting
from deploy.geometry.placement import Placement
from deploy.media.strips import strips

Flags = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Patch:
    picture: Size
    xyxy: tuple[int, int, int, int]  # the second corner is past the last pixel
    bits: NDArray[np.uint8]

    @classmethod
    def of(cls, flags: Flags, picture: Size | None = None, corner: Size = (0, 0)) -> "Patch":
        """`flags` are the whole picture's, or a part of `picture` that starts at `corner`."""
        picture = picture or (flags.shape[0], flags.shape[1])
        rows, columns = (np.flatnonzero(flags.any(axis)).tolist() for axis in (1, 0))
        if not rows:
            return cls(picture, (0, 0, 0, 0), np.empty((0, 0), np.uint8))
        x1, y1, x2, y2, (top, left) = columns[0], rows[0], columns[-1] + 1, rows[-1] + 1, corner
        box = left + x1, top + y1, left + x2, top + y2
        return cls(picture, box, np.packbits(flags[y1:y2, x1:x2], axis=1))

    @classmethod
    def union(cls, parts: Sequence["Patch"]) -> "Patch":
        whole = np.zeros(parts[0].picture, bool)
        for part in parts:
            whole[part.window] |= part.flags
        return cls.of(whole)

    @property
    def window(self) -> tuple[slice, slice]:
        x1, y1, x2, y2 = self.xyxy
        return slice(y1, y2), slice(x1, x2)

    @property
    def flags(self) -> Flags:
        """Of its window."""
        return np.unpackbits(self.bits, axis=1, count=self.xyxy[2] - self.xyxy[0]).view(bool)

    @property
    def area(self) -> int:
        return int(np.count_nonzero(self.flags))

    def moved(self, picture: Size, corner: Size) -> "Patch":
        """From a tile that starts at `corner` to the whole picture."""
        (x1, y1, x2, y2), (top, left) = self.xyxy, corner
        return replace(self, picture=picture, xyxy=(left + x1, top + y1, left + x2, top + y2))

    def shared_area(self, other: "Patch") -> int:
        x1, y1 = np.maximum(self.xyxy[:2], other.xyxy[:2])
        x2, y2 = np.maximum(np.minimum(self.xyxy[2:], other.xyxy[2:]), (x1, y1))
        ours, theirs = (
            x.flags[y1 - x.xyxy[1] : y2 - x.xyxy[1], x1 - x.xyxy[0] : x2 - x.xyxy[0]]
            for x in (self, other)
        )
        return int(np.count_nonzero(ours & theirs)) if ours.size and theirs.size else 0

    def rle(self) -> dict[str, Any]:
        """COCO's compressed form: the lengths of runs down the columns, as text."""
        (height, width), (x1, y1, _, _) = self.picture, self.xyxy
        column, row = np.diff(self.flags, axis=0, prepend=False, append=False).T.nonzero()
        # A run that goes on from the foot of a column to the head of the next has no edge there.
        edges, times = np.unique((x1 + column) * height + y1 + row, return_counts=True)
        runs = np.diff(np.append(edges[times == 1], height * width), prepend=0)
        return {"size": [height, width], "counts": _as_text(runs if runs[-1] else runs[:-1])}


def _as_text(runs: np.ndarray) -> str:
    """Each is told as its change from two before, in signed groups of 5 bits, the lowest first."""
    changes = np.concatenate([runs[:3], runs[3:] - runs[1:-2]])
    shifted = changes[:, None] >> np.arange(0, 35, 5)
    goes_on = (shifted > 15) | (shifted < -16)
    is_used = np.pad(goes_on[:, :-1], [(0, 0), (1, 0)], constant_values=True)
    return ((shifted & 31) + 32 * goes_on + 48)[is_used].astype(np.uint8).tobytes().decode()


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


def from_prototypes(
    prototypes: np.ndarray, weights: np.ndarray, boxes: np.ndarray, placement: Placement
) -> Iterator[Patch]:
    """Each mask is where a weighted sum of the canvas's maps is positive, within its box."""
    cell = max(placement.canvas[0] // prototypes.shape[1], 1)
    margins = [max(-round(offset), 0) for offset in placement.offset]
    # As in Ultralytics, the maps are first enlarged until the padding is whole cells.
    step, matrices = math.gcd(cell, *margins, *placement.extent), []
    for axis, (cells, margin) in enumerate(zip(prototypes.shape[1:], margins, strict=True)):
        fine = _scaled(np.eye(cells, dtype=np.float32), cells * cell // step, step / cell)
        shown = fine[margin // step : (margin + placement.extent[axis]) // step]
        ratio, cropped = placement.scale[axis] / step, max(placement.offset[axis], 0) / step
        matrices.append(_scaled(shown, placement.picture[axis], ratio, cropped))
    windows = np.ceil(np.nan_to_num(boxes)).astype(int).tolist()
    for own, (x1, y1, x2, y2) in zip(weights, windows, strict=True):
        ys, xs = matrices[0][y1:y2], matrices[1][x1:x2]
        rows, columns = _used(ys), _used(xs)
        wide = np.tensordot(own, prototypes[:, rows, columns], 1) @ xs[:, columns].T
        flags = np.empty((len(ys), len(xs)), bool)
        for some in strips(*flags.shape) if flags.size else ():
            np.greater(ys[some, rows] @ wide, 0, out=flags[some])
        yield Patch.of(flags, placement.picture, (y1, x1))


def _used(matrix: np.ndarray) -> slice:
    cells = np.flatnonzero(matrix.any(0))
    return slice(cells[0], cells[-1] + 1) if len(cells) else slice(0)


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
