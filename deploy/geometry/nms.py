"""Paddle's multiclass_nms and matrix_nms, stopping as soon as `keep_top_k` boxes are certain.

Candidates are visited best first across all classes. A box depends only on better ones, so the
thousands of faint candidates of a busy picture are never compared, or even sorted.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from deploy.card import Suppression
from deploy.geometry import polygons
from deploy.geometry.detector_outputs import Candidates, Rows
from deploy.geometry.overlap import iou, touch

_AT_ONCE = 256
_SAMPLED = 23  # one score in so many; a prime, so that it meets every class
_IS_LATER = ~np.tri(_AT_ONCE, dtype=bool)


class Ranked(NamedTuple):
    """Boxes by falling score."""

    source: np.ndarray  # each one's index among the candidates, by which its mask can be found
    class_id: np.ndarray
    confidence: np.ndarray
    xyxy: np.ndarray

    @property
    def length(self) -> int:
        return len(self.source)

    @property
    def rows(self) -> Rows:
        return Rows(self.class_id, self.confidence, self.xyxy)

    def pick(self, rows: np.ndarray | slice) -> "Ranked":
        return Ranked(
            self.source[rows], self.class_id[rows], self.confidence[rows], self.xyxy[rows]
        )

    def join(self, other: "Ranked") -> "Ranked":
        return Ranked(*map(np.concatenate, zip(self, other, strict=True))) if self.length else other


_NOTHING = Ranked(np.empty(0, int), np.empty(0, int), np.empty(0, "f"), np.empty((0, 4), "f"))


def suppress(candidates: Candidates, rule: Suppression, floor: float) -> Ranked:
    """The boxes that are kept. Only scores above `floor` count."""
    chunks = _best_first(candidates, rule, floor)
    most = rule.keep_top_k if rule.keep_top_k >= 0 else candidates.scores.size
    with np.errstate(all="ignore"):
        kept = _METHODS[rule.method](chunks, rule, most).pick(slice(most))
    return (
        kept if kept.length else kept._replace(xyxy=np.empty((0, candidates.boxes.shape[-1]), "f"))
    )


def _best_first(candidates: Candidates, rule: Suppression, floor: float) -> Iterator[Ranked]:
    """The candidates that `nms_top_k` lets in, by falling score, a few hundred at a time."""
    (count, classes), by_class = candidates.scores.shape, candidates.scores.flags.f_contiguous
    flat = candidates.scores.ravel("F" if by_class else "C")

    def locate(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.divmod(cells, count) if by_class else np.divmod(cells, classes)[::-1]

    room = np.full(classes, rule.nms_top_k if rule.nms_top_k >= 0 else count)  # left in each class
    room[np.arange(classes) == rule.background_label] = 0

    for cells in _bands(flat, floor):
        label, source = locate(cells)
        if not room.all():
            has_room = room[label] > 0
            cells, label, source = cells[has_room], label[has_room], source[has_room]
        score = flat[cells]
        order = np.lexsort((label, -score))  # of equal scores, Paddle keeps the lower classes
        if ((taken := np.bincount(label, minlength=classes)) > room).any():
            order = order[_place_in_class(label[order], taken) < room[label[order]]]
        room = np.maximum(room - taken, 0)
        for start in range(0, len(order), _AT_ONCE):
            part = order[start : start + _AT_ONCE]
            place = source[part], label[part]
            yield Ranked(*place, score[part], candidates.boxes_at(*place))


def _bands(scores: np.ndarray, floor: float) -> Iterator[np.ndarray]:
    """The places of those above `floor`, in ever wider bands of score, the best first."""
    is_left, wanted = scores > floor, _AT_ONCE
    if np.count_nonzero(is_left) > 4 * wanted:
        # Wherever the bands are cut the result is the same, so a sample will do.
        sample = np.sort(scores[::_SAMPLED][is_left[::_SAMPLED]])
        while 4 * wanted < len(sample) * _SAMPLED:
            is_next = is_left & (scores >= sample[-(wanted // _SAMPLED)])
            yield is_next.nonzero()[0]
            is_left, wanted = is_left ^ is_next, 4 * wanted
    yield is_left.nonzero()[0]


def _place_in_class(label: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """For each entry, how many of its class come before it."""
    place, starts = np.empty_like(label), np.repeat(totals.cumsum() - totals, totals)
    place[np.argsort(label, kind="stable")] = np.arange(len(label)) - starts
    return place


def _rivals(first: Ranked, second: Ranked, rule: Suppression) -> tuple[np.ndarray, ...]:
    """The pairs of one class that touch, and their IoU. Within a chunk, the better comes first."""
    count = second.length
    is_pair = first.class_id.astype(np.int16)[:, None] == second.class_id.astype(np.int16)
    is_pair |= bool(rule.across_classes)
    if first is second:
        is_pair &= _IS_LATER[:count, :count]
    pairs = is_pair.ravel().nonzero()[0]
    i = pairs // count
    j = pairs - i * count
    if rule.method == "probiou":
        return i, j, polygons.probiou(first.xyxy[i], second.xyxy[j])
    if first.xyxy.shape[1] == 8:
        near = touch(polygons.bounds(first.xyxy)[i], polygons.bounds(second.xyxy)[j]).nonzero()[0]
        return i[near], j[near], polygons.iou(first.xyxy[i[near]], second.xyxy[j[near]])
    # Stored by coordinate, so that every operation runs over contiguous memory.
    a, b = first.xyxy.T.take(i, axis=1), second.xyxy.T.take(j, axis=1)
    near = touch(a.T, b.T).nonzero()[0]
    a, b = a.take(near, axis=1), b.take(near, axis=1)
    return i[near], j[near], iou(a.T, b.T, int(not rule.normalized))


def _hard(chunks: Iterator[Ranked], rule: Suppression, most: int) -> Ranked:
    kept = _NOTHING
    for chunk in chunks:
        if kept.length:
            _, j, overlap = _rivals(kept, chunk, rule)
            chunk = chunk.pick(_untouched(chunk.length, j[~(overlap <= rule.nms_threshold)]))
        i, j, overlap = _rivals(chunk, chunk, rule)
        clashes = ~(overlap <= rule.nms_threshold)  # NaN, from two empty boxes, clashes in Paddle
        i, j = i[clashes], j[clashes]
        # A box survives unless a survivor clashes with it. Each pass settles one more link of that.
        survives = np.ones(chunk.length, bool)
        while (survives != (then := _untouched(len(survives), j[survives[i]]))).any():
            survives = then
        kept = kept.join(chunk.pick(survives))
        if kept.length >= most:
            break
    return kept


def _fast(chunks: Iterator[Ranked], rule: Suppression, most: int) -> Ranked:
    """YOLACT's: a box that goes still takes worse ones with it."""
    kept, seen = _NOTHING, list[Ranked]()
    for chunk in chunks:
        seen.append(left := chunk)
        for earlier in reversed(seen) if rule.method != "none" else ():
            _, j, overlap = _rivals(earlier, left, rule)
            left = left.pick(_untouched(left.length, j[overlap > rule.nms_threshold]))
        if (kept := kept.join(left)).length >= most:
            break
    return kept


def _untouched(count: int, hit: np.ndarray) -> np.ndarray:
    mask = np.ones(count, bool)
    mask[hit] = False
    return mask


def _matrix(chunks: Iterator[Ranked], rule: Suppression, most: int) -> Ranked:
    seen, own, decayed = _NOTHING, _NOTHING.confidence, _NOTHING.confidence
    for chunk in chunks:
        before = len(own)
        earlier, within = _rivals(seen, chunk, rule), _rivals(chunk, chunk, rule)
        i, j, overlap = map(
            np.concatenate, zip(earlier, (within[0] + before, *within[1:]), strict=True)
        )
        # Each box's largest overlap with a better one discounts its effect on worse ones.
        own = np.concatenate([own, np.zeros_like(chunk.confidence)])
        np.maximum.at(own, j + before, overlap := np.nan_to_num(overlap))
        if rule.method == "gaussian":
            effect = np.exp((own[i] ** 2 - overlap**2) * rule.gaussian_sigma)
        else:
            effect = np.where(own[i] < 1, (1 - overlap) / (1 - own[i]), 1)
        decay = np.ones_like(chunk.confidence)
        np.minimum.at(decay, j, effect)
        seen, decayed = seen.join(chunk), np.concatenate([decayed, chunk.confidence * decay])
        if np.count_nonzero(decayed >= chunk.confidence[-1]) >= most:
            break
    order = np.argsort(-decayed, kind="stable")
    return seen._replace(confidence=decayed).pick(order[decayed[order] > rule.post_threshold])


_METHODS = {"hard": _hard, "linear": _matrix, "gaussian": _matrix, "probiou": _fast, "none": _fast}
