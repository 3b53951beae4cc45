"""Paddle's multiclass_nms and matrix_nms, stopping as soon as `keep_top_k` boxes are certain.

Candidates are visited best first across all classes. A box depends only on better ones, so the
thousands of faint candidates of a busy picture are never compared, or even sorted.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from deploy.card import Suppression

Array = NDArray[Any]

_LOT = 256
_IS_LATER = ~np.tri(_LOT, dtype=bool)


class Lot(NamedTuple):
    label: Array
    score: Array
    box: Array

    def pick(self, rows: Any) -> "Lot":
        return Lot(self.label[rows], self.score[rows], self.box[rows])

    def join(self, other: "Lot") -> "Lot":
        if not len(self.label):
            return other
        return Lot(*map(np.concatenate, zip(self, other, strict=True)))


_NOTHING = Lot(np.empty(0, np.int64), np.empty(0, np.float32), np.empty((0, 4), np.float32))


def suppress(boxes: Array, scores: Array, rule: Suppression, floor: float) -> Array:
    """Rows of (class, score, x1, y1, x2, y2), best first.

    Scores are [n, classes], and boxes [n, 4] or [n, classes, 4]. Only scores above `floor` count.
    """
    lots = _best_first(boxes, scores, rule, floor)
    most = rule.keep_top_k if rule.keep_top_k >= 0 else scores.size
    with np.errstate(all="ignore"):
        kept = (_hard if rule.method == "hard" else _matrix)(lots, rule, most).pick(slice(most))
    rows = np.empty((len(kept.label), 6), np.float32)
    rows[:, 0], rows[:, 1], rows[:, 2:] = kept
    return rows


def _best_first(boxes: Array, scores: Array, rule: Suppression, floor: float) -> Iterator[Lot]:
    """The candidates that `nms_top_k` lets in, by falling score, a few hundred at a time."""
    (count, classes), by_class = scores.shape, scores.flags.f_contiguous
    flat = scores.ravel("F" if by_class else "C")

    def locate(cells: Array) -> tuple[Array, Array]:
        return np.divmod(cells, count) if by_class else np.divmod(cells, classes)[::-1]

    waiting, wanted = (flat > floor).nonzero()[0], _LOT
    room = None  # how many more each class may take, where that could matter
    if 0 <= rule.nms_top_k < len(waiting) or 0 <= rule.background_label < classes:
        room = np.full(classes, rule.nms_top_k if rule.nms_top_k >= 0 else count)
        room[np.arange(classes) == rule.background_label] = 0

    while len(waiting):
        cells, score, waiting = waiting, flat[waiting], waiting[:0]
        if len(cells) > 4 * wanted:
            is_next = score >= np.partition(score, -wanted)[-wanted]
            cells, score, waiting = cells[is_next], score[is_next], cells[~is_next]
        label, number = locate(cells)
        order = np.lexsort((label, -score))  # of equal scores, Paddle keeps the lower classes
        if room is not None:
            taken = np.bincount(label, minlength=classes)
            order = order[_place_in_class(label[order], taken) < room[label[order]]]
            room -= taken
        for start in range(0, len(order), _LOT):
            part = order[start : start + _LOT]
            box = boxes[number[part]] if boxes.ndim == 2 else boxes[number[part], label[part]]
            yield Lot(label[part], score[part], box)

        wanted *= 4
        if room is not None and (room <= 0).any():
            waiting = waiting[room[locate(waiting)[0]] > 0]


def _place_in_class(label: Array, totals: Array) -> Array:
    """For each entry, how many of its class come before it."""
    place = np.empty_like(label)
    place[np.argsort(label, kind="stable")] = np.arange(len(label)) - np.repeat(
        totals.cumsum() - totals, totals
    )
    return place


def _overlaps(first: Lot, second: Lot, rule: Suppression) -> tuple[Array, Array, Array]:
    """The pairs of one class that touch, with their IoU. Within one lot, the better comes first."""
    count, offset = len(second.label), int(not rule.normalized)
    is_pair = first.label.astype(np.int16)[:, None] == second.label.astype(np.int16)
    if first is second:
        is_pair &= _IS_LATER[:count, :count]
    pairs = is_pair.ravel().nonzero()[0]
    i = pairs // count
    j = pairs - i * count

    # A row for each coordinate, so that every operation runs over contiguous memory.
    own = first.box.T.copy()
    other = own if first is second else second.box.T.copy()
    a, b = own.take(i, axis=1), other.take(j, axis=1)
    sides = np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2])
    touching = np.flatnonzero((np.maximum(a[:2] - b[2:], b[:2] - a[2:]) <= 0).all(axis=0))
    i, j, sides = i[touching], j[touching], sides.take(touching, axis=1) + offset
    shared = sides[0] * sides[1]
    areas = _area(own, offset)
    return (
        i,
        j,
        shared / (areas[i] + (areas if first is second else _area(other, offset))[j] - shared),
    )


def _area(corners: Array, offset: int) -> Array:
    width, height = corners[2:] - corners[:2]
    return (width + offset) * (height + offset) * (np.minimum(width, height) >= 0)


def _hard(lots: Iterator[Lot], rule: Suppression, most: int) -> Lot:
    kept = _NOTHING
    for lot in lots:
        if len(kept.label):
            _, j, overlap = _overlaps(kept, lot, rule)
            lot = lot.pick(_untouched(len(lot.label), j[~(overlap <= rule.nms_threshold)]))
        i, j, overlap = _overlaps(lot, lot, rule)
        clashes = ~(overlap <= rule.nms_threshold)  # NaN, from two empty boxes, clashes in Paddle
        i, j = i[clashes], j[clashes]
        # A box survives unless a survivor clashes with it. Each pass settles one more link of that.
        survives = np.ones(len(lot.label), bool)
        while (survives != (then := _untouched(len(survives), j[survives[i]]))).any():
            survives = then
        kept = kept.join(lot.pick(survives))
        if len(kept.label) >= most:
            break
    return kept


def _untouched(count: int, hit: Array) -> Array:
    mask = np.ones(count, bool)
    mask[hit] = False
    return mask


def _matrix(lots: Iterator[Lot], rule: Suppression, most: int) -> Lot:
    seen, own, decayed = _NOTHING, _NOTHING.score, _NOTHING.score
    for lot in lots:
        before = len(own)
        earlier, within = _overlaps(seen, lot, rule), _overlaps(lot, lot, rule)
        i, j, overlap = map(
            np.concatenate, zip(earlier, (within[0] + before, *within[1:]), strict=True)
        )
        # Each box's largest overlap with a better one discounts its effect on worse ones.
        own = np.concatenate([own, np.zeros_like(lot.score)])
        np.maximum.at(own, j + before, overlap := np.nan_to_num(overlap))
        if rule.method == "gaussian":
            effect = np.exp((own[i] ** 2 - overlap**2) * rule.gaussian_sigma)
        else:
            effect = np.where(own[i] < 1, (1 - overlap) / (1 - own[i]), 1)
        decay = np.ones_like(lot.score)
        np.minimum.at(decay, j, effect)
        seen, decayed = seen.join(lot), np.concatenate([decayed, lot.score * decay])
        if np.count_nonzero(decayed >= lot.score[-1]) >= most:
            break
    order = np.argsort(-decayed, kind="stable")
    return seen._replace(score=decayed).pick(order[decayed[order] > rule.post_threshold])
