"""The outputs of detectors that were made elsewhere, taken apart for one picture."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from deploy.card import Column, Layout, Size
from deploy.geometry.detector_outputs import Rows

BOX_COLUMNS = "box", "centre_and_size"


class Parts(NamedTuple):
    """A row for each candidate."""

    boxes: np.ndarray
    scores: np.ndarray  # after the objectness, if there is one
    extras: np.ndarray


def corners_of(centres_and_sizes: np.ndarray) -> np.ndarray:
    centres, halves = centres_and_sizes[:, :2], centres_and_sizes[:, 2:] / 2
    return np.hstack([centres - halves, centres + halves])


def grid_of(canvas: Size, stride: int) -> Size:
    return math.ceil(canvas[0] / stride), math.ceil(canvas[1] / stride)


def split(outputs: Sequence[np.ndarray], layout: Layout, canvas: Size) -> Parts:
    """Boxes are decoded, and scores become probabilities."""
    if layout.undecoded == "distributions":
        outputs = np.vstack(outputs[::2]), np.vstack(outputs[1::2])
    table = outputs[len(outputs) > 1]
    table = table.T if layout.is_transposed else table
    if len(outputs) == 1:
        boxes, table = table[:, :4], table[:, 4:]
    else:
        boxes = outputs[0].reshape(len(table), -1)
    end = layout.classes + layout.has_objectness if layout.classes else table.shape[1]
    scores, extras = table[:, :end], outputs[2] if len(outputs) > 2 else table[:, end:]
    if layout.has_logits:
        scores = 1 / (1 + np.exp(-scores.clip(-80)))
    return Parts(_decoded(boxes, layout, canvas) if layout.undecoded else boxes, scores, extras)


def _decoded(values: np.ndarray, layout: Layout, canvas: Size) -> np.ndarray:
    grids = [np.indices(grid_of(canvas, x), np.float32).reshape(2, -1) for x in layout.strides]
    cells = np.hstack(grids)[::-1].T
    stride = np.repeat(layout.strides, [grid.shape[1] for grid in grids])[:, None].astype("f")
    if layout.undecoded == "offsets":
        return np.hstack([values[:, :2] + cells, np.exp(values[:, 2:].clip(max=30))]) * stride
    # For each side, the odds that it lies 0, 1, 2, … cells from the cell's middle.
    logits = values.reshape(len(values), 4, -1)
    odds = np.exp(logits - logits.max(2, keepdims=True))
    reach = odds @ np.arange(odds.shape[2], dtype="f") / odds.sum(2)
    return np.hstack([cells + 0.5 - reach[:, :2], cells + 0.5 + reach[:, 2:]]) * stride


def above(parts: Parts, layout: Layout, floor: float) -> Parts:
    """Those that can score above `floor`, with a score for each class and no objectness."""
    bound = parts.scores[:, 0] if layout.has_objectness else parts.scores.max(1)
    kept = np.flatnonzero(bound > floor)
    boxes, scores, extras = (part[kept] for part in parts)
    if layout.has_objectness:
        scores = scores[:, 1:] * scores[:, :1]
    if layout.best_class_only:
        scores = scores * (np.arange(scores.shape[1]) == scores.argmax(1)[:, None])
    return Parts(boxes, scores, extras)


def finished(
    table: np.ndarray, columns: Sequence[Column], picture: int, batch: int
) -> tuple[Rows, np.ndarray]:
    """One picture's rows of a batch's table, and their extras."""
    table = table.reshape(-1, table.shape[-1])
    starts = np.cumsum([0, *(4 if name in BOX_COLUMNS else 1 for name in columns)]).tolist()
    at = dict(zip(columns[::-1], starts[-2::-1], strict=True))
    if "picture" in at:
        table = table[table[:, at["picture"]].round() == picture]
    else:
        table = np.array_split(table, batch)[picture]
    if "order" in at:  # a second such column settles ties, with the highest first
        keys = table[:, at["order"] : at["order"] + columns.count("order")]
        table = table[np.lexsort([*-keys.T[1:], keys[:, 0]])]
    start = next(at[name] for name in columns if name in BOX_COLUMNS)
    boxes = table[:, start : start + 4]
    boxes = corners_of(boxes) if "centre_and_size" in at else boxes
    return Rows(table[:, at["class"]], table[:, at["score"]], boxes), table[:, starts[-1] :]
