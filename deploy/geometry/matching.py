"""Which boxes of two lists are the same objects, and the best pairing of two lists."""

from typing import Protocol

import numpy as np

from deploy.geometry import polygons
from deploy.geometry.overlap import area, iou


def best_pairs(gain: np.ndarray) -> list[tuple[int, int]]:
    """Rows and columns, each at most once, with the largest total. A gain of 0 pairs nothing."""
    rows, columns = (np.flatnonzero((gain > 0).any(axis)) for axis in (1, 0))
    if len(rows) > len(columns):
        return [(row, column) for column, row in best_pairs(gain.T)]
    owners = _cheapest(-gain[np.ix_(rows, columns)])
    pairs = (
        (int(rows[row]), int(column))
        for row, column in zip(owners, columns, strict=True)
        if row >= 0
    )
    return [pair for pair in pairs if gain[pair] > 0]


def _cheapest(cost: np.ndarray) -> np.ndarray:
    """Each column's row, or −1. Rows join one by one, along the shortest path to a free column."""
    count = cost.shape[1]
    owner, row_price, price = np.full(count + 1, -1), np.zeros(len(cost)), np.zeros(count + 1)
    for new in range(len(cost)):
        column, owner[count] = count, new
        slack, before = np.full(count + 1, np.inf), np.full(count + 1, count)
        is_reached = np.zeros(count + 1, bool)
        while (row := owner[column]) >= 0:
            is_reached[column] = True
            step = np.append(cost[row] - row_price[row] - price[:count], np.inf)
            is_nearer = ~is_reached & (step < slack)
            slack[is_nearer], before[is_nearer] = step[is_nearer], column
            column = int(np.where(is_reached, np.inf, slack).argmin())
            row_price[owner[is_reached]] += (gap := slack[column])
            price[is_reached] -= gap
            slack[~is_reached] -= gap
        while column != count:
            owner[column], column = owner[before[column]], before[column]
    return owner[:count]


class Boxes(Protocol):
    @property
    def xyxy(self) -> np.ndarray: ...
    @property
    def outline(self) -> np.ndarray: ...
    @property
    def confidence(self) -> np.ndarray: ...
    @property
    def class_id(self) -> np.ndarray: ...


def partners(ours: Boxes, theirs: Boxes, pixels: float, score: float) -> np.ndarray:
    """For each of ours, the nearest of theirs that is within the tolerances and free, or −1."""
    partner, is_free = np.full(len(ours.xyxy), -1), np.ones(len(theirs.xyxy), bool)
    boxes, outlines = ours.outline, theirs.outline
    # Far outside the picture, float32 itself is coarser than the tolerance.
    reach = np.maximum(pixels, 1e-4 * np.abs(boxes).max(-1))
    # In the order of their first coordinate, those within reach of a box are a run.
    by_x = np.argsort(outlines[:, 0], kind="stable")
    firsts = np.searchsorted(outlines[by_x, 0], boxes[:, 0] - reach, "left")
    counts = np.searchsorted(outlines[by_x, 0], boxes[:, 0] + reach, "right") - firsts
    for start in range(0, len(boxes), 256):  # all at once could take gigabytes
        some = counts[start : start + 256]
        rows = np.repeat(np.arange(start, start + len(some)), some)
        near = by_x[firsts[rows] + np.arange(len(rows)) - np.repeat(some.cumsum() - some, some)]
        is_same_class = theirs.class_id[near] == ours.class_id[rows]
        rows, near = rows[is_same_class], near[is_same_class]
        gaps = np.maximum(
            np.abs(outlines[near] - boxes[rows]).max(-1) / reach[rows],
            np.abs(theirs.confidence[near] - ours.confidence[rows]) / score,
        )
        order = np.lexsort((near, gaps, rows))
        order = order[gaps[order] <= 1]
        for row, other in zip(rows[order].tolist(), near[order].tolist(), strict=True):
            if partner[row] < 0 and is_free[other]:
                partner[row], is_free[other] = other, False
    return partner


def best_likeness(ours: Boxes, theirs: Boxes, heeds_scores: bool = True) -> np.ndarray:
    """For each of ours, the best IoU with one of its class, lowered as their scores differ."""
    best = np.zeros(len(ours.xyxy))
    for class_id in np.unique(ours.class_id):  # all classes at once could take gigabytes
        is_own = (ours.class_id == class_id) & (area(ours.xyxy) > 0)
        is_rival = (theirs.class_id == class_id) & (area(theirs.xyxy) > 0)
        own, rivals = ours.outline[is_own].astype(float), theirs.outline[is_rival].astype(float)
        likeness = (
            polygons.iou_table(own, rivals) if own.shape[1] == 8 else iou(own[:, None], rivals)
        )
        if heeds_scores:
            likeness *= 1 - np.abs(ours.confidence[is_own, None] - theirs.confidence[is_rival])
        best[is_own] = likeness.max(1, initial=0)
    return best


def edit_distance(a: str, b: str) -> int:
    """Levenshtein's: the fewest characters to add, drop or change."""
    if a == b:
        return 0
    letters, places = np.array(list(map(ord, b))), np.arange(len(b) + 1)
    row = places
    for number, letter in enumerate(map(ord, a), 1):
        row = np.append(number, np.minimum(row[1:] + 1, row[:-1] + (letters != letter)))
        row = np.minimum.accumulate(row - places) + places
    return int(row[-1])
