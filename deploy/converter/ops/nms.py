"""Non-maximum suppression, hard and matrix, with Paddle's own rows and their order."""

from functools import wraps
from typing import Any

import numpy as np

from deploy.card import Suppression
from deploy.converter.graph import compose
from deploy.converter.graph.builder import END, Composite, Graph, Tensor
from deploy.converter.graph.shapes import describe
from deploy.converter.ops.boxes import corners
from deploy.converter.ops.registry import lowers
from deploy.errors import ModelError, UnsupportedError, unsupported
from deploy.geometry.detector_outputs import ROTATED_WIDTH
from deploy.geometry.overlap import just_above

# How many of the best candidates are decayed first, to learn how low the cut can be.
_MATRIX_PREVIEWS = (512, 3072)


def suppress(
    boxes: Tensor, scores: Tensor, most: int, overlap: float, least: float, offset: int
) -> Tensor:
    """ONNX's NMS with Paddle's conventions. Each row is (batch, class, box)."""
    g = boxes.graph
    low, high = corners(boxes)
    # ONNX would flip an inverted box; Paddle gives it no area.
    is_inverted = g.ReduceMax(low - high, axes=[2]) > 0
    boxes = g.concat([low, g.Where(is_inverted, low, high + offset)], 2)
    limits = [most], [just_above(overlap)], [float(least)]
    return g.NonMaxSuppression(boxes, scores, *limits, gives=(None, 3))


def _candidates(scores: Tensor, rule: Suppression) -> Tensor:
    """[classes, boxes] scores, with all that may not compete sunk below the threshold."""
    g, count = scores.graph, scores.shape[1]
    sunk = rule.score_threshold - 1
    if 0 <= rule.background_label < (scores.shape[0] or END):
        is_background = g.Equal(g.positions(scores).unsqueeze(1), rule.background_label)
        scores = g.Where(is_background, sunk, scores)
    if 0 <= rule.nms_top_k < (count or END):
        best, where = compose.top_k(scores, rule.nms_top_k)
        scores = g.Scatter(g.Min(scores, sunk), where, best, axis=1)
    return scores


def _best(
    scores: Tensor, most: int | Tensor | None, above: float | Tensor
) -> tuple[Tensor, Tensor]:
    """The best scores above a bound, and their positions."""
    # TopK of nothing fails in OpenVINO, so one entry that never passes is added.
    padded = scores.graph.concat([scores, [np.finfo(np.float32).min]], 0)
    values, where = compose.top_k(padded, most)
    passing = scores.graph.nonzero(values > above)
    return values.take(passing), where.take(passing)


def _hard(boxes: Tensor, scores: Tensor, rule: Suppression) -> tuple[Tensor, Tensor, Tensor]:
    """Class, box number and score. Boxes are [count, 4], or [classes, count, 4]."""
    scores, per_class = _candidates(scores, rule), boxes.rank == 3
    most = min(
        k
        for k in (rule.keep_top_k, rule.nms_top_k, scores.shape[1], END)
        if k is not None and k >= 0
    )
    picked = suppress(
        boxes if per_class else boxes.unsqueeze(0),
        scores.unsqueeze(1 if per_class else 0),
        most,
        rule.nms_threshold,
        rule.score_threshold,
        int(not rule.normalized),
    )
    label, box = picked[:, 0 if per_class else 1], picked[:, 2]
    cell = label * scores.length(1) + box
    keep = None if rule.keep_top_k < 0 else rule.keep_top_k
    score, best = _best(scores.reshape(-1).take(cell), keep, rule.score_threshold)
    label, box = label.take(best), box.take(best)

    # Rows go by class, and within it by score, or by box where each class has its own boxes.
    rank = box if per_class else boxes.graph.positions(best)
    order = compose.argsort(label * (scores.length(1) if per_class else best.length()) + rank)
    return label.take(order), box.take(order), score.take(order)


def _overlaps(boxes: Tensor, offset: int) -> Tensor:
    """The IoU of every pair."""
    g = boxes.graph
    x1, y1, x2, y2 = (boxes[:, i : i + 1] for i in range(4))
    area = g.Where((x2 < x1) | (y2 < y1), 0, (x2 - x1 + offset) * (y2 - y1 + offset))
    width = g.Min(x2, x2.transpose(1, 0)) - g.Max(x1, x1.transpose(1, 0))
    height = g.Min(y2, y2.transpose(1, 0)) - g.Max(y1, y1.transpose(1, 0))
    shared = g.Where(g.Min(width, height) < 0, 0, (width + offset) * (height + offset))
    return shared / g.Max(area + area.transpose(1, 0) - shared, 1e-30)


def _decayed(
    boxes: Tensor, scores: Tensor, count: int | Tensor, rule: Suppression
) -> tuple[Tensor, Tensor]:
    """The best `count` cells of [classes, boxes], and their scores after decay."""
    g = boxes.graph
    score, cell = compose.top_k(scores.reshape(-1), count)
    label = cell / scores.length(1)
    # Entry (j, i): box j is of box i's class, and better. Of two equals the earlier is, since
    # runtimes sort those each in their own way.
    is_earlier = ~(score.unsqueeze(1) < score) & (cell.unsqueeze(1) < cell)
    rival = g.Equal(label.unsqueeze(1), label) & ((score.unsqueeze(1) > score) | is_earlier)
    overlap = _overlaps(boxes.take(cell - label * scores.length(1)), int(not rule.normalized))
    overlap = g.Where(rival, overlap, 0)
    own = g.ReduceMax(overlap, axes=[0], keepdims=0).unsqueeze(1)
    if rule.method == "gaussian":
        decay = g.Exp((own * own - overlap * overlap) * rule.gaussian_sigma)
    else:
        decay = g.Where(own < 1, (1 - overlap) / g.Max(1 - own, 1e-30), 1)
    decayed = score * g.ReduceMin(decay, axes=[0], keepdims=0)
    return cell, g.Where(score > rule.score_threshold, decayed, rule.post_threshold - 1)


def _count_above(scores: Tensor, cut: Tensor) -> Tensor:
    total = scores.graph.ReduceSum((scores > cut).cast("int32"), keepdims=0)
    return total.cast("int64").reshape(1)


def _matrix(boxes: Tensor, scores: Tensor, rule: Suppression) -> tuple[Tensor, Tensor, Tensor]:
    """A box is decayed only by better ones, so those below the final cut need no work."""
    g, scores = boxes.graph, _candidates(scores, rule)
    cut = g.tensor([max(rule.score_threshold, rule.post_threshold)])
    count = g.vector([max(rule.keep_top_k, 1)])
    cells = scores.size if scores.is_static else END
    for most in _MATRIX_PREVIEWS if 0 < rule.keep_top_k <= cells else ():
        # The count never falls, or boxes that tie with the cut could be lost again.
        count = compose.maximum(count, compose.minimum(_count_above(scores, cut), most))
        _, preview = _decayed(boxes, scores, count, rule)
        cut = g.Max(cut, g.ReduceMin(compose.top_k(preview, rule.keep_top_k)[0]))
    cell, decayed = _decayed(boxes, scores, compose.maximum(count, _count_above(scores, cut)), rule)
    score, best = _best(
        decayed, None if rule.keep_top_k < 0 else rule.keep_top_k, rule.post_threshold
    )
    label = cell.take(best) / scores.length(1)
    return label, cell.take(best) - label * scores.length(1), score


def nms(
    g: Graph, boxes: Tensor, scores: Tensor, rule: Suppression
) -> tuple[Tensor, Tensor, Tensor]:
    """Rows of (class, score, x1, y1, x2, y2), each row's box number, and each picture's count."""
    if scores.rank == 2:  # one picture's RoIs, with boxes for each class
        classes = scores.row_size
        label, box, score = _hard(boxes.transpose(1, 0, 2), scores.transpose(1, 0), rule)
        found = [(label, box * classes + label, score)]
    else:
        counts_differ = len({boxes.shape[1], scores.shape[2]} - {None}) > 1
        if boxes.shape[0] != scores.shape[0] or counts_differ:
            raise ModelError(
                f"boxes {describe(boxes.shape)} and scores {describe(scores.shape)} differ"
            )
        if boxes.shape[2] == 8 and rule.method == "hard":
            return _left_to_host(boxes, scores, rule)
        if boxes.shape[2] != 4:
            raise unsupported(f"a box of {boxes.shape[2]} numbers")
        method = _hard if rule.method == "hard" else _matrix
        found = []
        for picture in range(scores.shape[0] or 1):
            label, box, score = method(boxes[picture], scores[picture], rule)
            found.append((label, box + boxes.length(1) * picture, score))

    label, index, score = (g.concat(column, 0) for column in zip(*found, strict=True))
    columns = [label.cast("float32").unsqueeze(1), score.unsqueeze(1)]
    rows = g.concat([*columns, boxes.reshape(-1, 4).take(index)], 1)
    counts = g.vector([part.length() for part, _, _ in found]).cast("int32")
    index = index.cast("int32").unsqueeze(1)
    outputs = [rows, counts, index] if len(found) == 1 else [rows, counts]
    g.stands_for("nms", [boxes, scores], *outputs, suppression=rule)
    return rows, index, counts


def _left_to_host(
    boxes: Tensor, scores: Tensor, rule: Suppression
) -> tuple[Tensor, Tensor, Tensor]:
    """Rotated boxes' rows, indices and counts, which no node makes."""
    g, whole = boxes.graph, np.dtype("int32")
    rows = Tensor(g, (None, ROTATED_WIDTH), boxes.dtype)
    counts, index = Tensor(g, boxes.shape[:1], whole), Tensor(g, (None, 1), whole)
    g.composites.append(
        Composite("nms", [boxes, scores], [rows, counts, index], {"suppression": rule})
    )
    return rows, index, counts


def before_polygon_nms(g: Graph, outputs: list[tuple[str, Tensor]]) -> list[tuple[str, Tensor]]:
    """The outputs by name, with the inputs of such an NMS in place of its results."""
    parts = [x for x in g.composites if x.op == "nms" and x.inputs[0].shape[2:] == (8,)]
    if not parts:
        return outputs
    nms = parts[0]
    if len(parts) > 1 or nms.outputs[0].producer or not {x for _, x in outputs} <= {*nms.outputs}:
        raise UnsupportedError(
            "opset 10 has no NMS of rotated boxes, so a file must end before it, but this model "
            "goes on after it, as S2ANet does. PP-YOLOE-R and FCOSR do not."
        )
    for name, result in outputs:
        result.name = name
    return [(x.name or name, x) for name, x in zip(("boxes", "scores"), nms.inputs, strict=True)]


@lowers("multiclass_nms3")
def multiclass_nms3(
    g: Graph,
    boxes: Tensor,
    scores: Tensor,
    rois_num: Tensor | None = None,
    *,
    score_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    nms_threshold: float = 0.3,
    normalized: bool = True,
    nms_eta: float = 1.0,
    background_label: int = 0,
) -> tuple[Tensor, Tensor, Tensor]:
    # The threshold shrinks only while it is above 0.5.
    if nms_eta < 1 and nms_threshold > 0.5:
        raise UnsupportedError(
            f"opset 10 cannot express nms_eta={nms_eta:g}. Export with nms_eta: 1."
        )
    if rois_num is not None and rois_num.shape != (1,):
        raise unsupported("a batch above 1")
    rule = Suppression(
        score_threshold=score_threshold,
        nms_top_k=nms_top_k,
        keep_top_k=keep_top_k,
        nms_threshold=nms_threshold,
        normalized=normalized,
        background_label=background_label,
    )
    return nms(g, boxes, scores, rule)


@lowers("multiclass_nms")
@wraps(multiclass_nms3, assigned=())
def multiclass_nms(g: Graph, **arguments: Any) -> Tensor:
    """The oldest form has only the rows, and gives [[-1]] where it finds nothing."""
    rows, _, counts = multiclass_nms3(g, **arguments)
    none = g.Equal(rows.length(), 0).cast("int64")
    entries = g.concat([rows.reshape(-1), [-1.0]], 0).slice(0, 0, rows.length() * 6 + none)
    marked = entries.reshape(rows.length() + none, 6 - none * 5)
    g.composites[-1].outputs = [marked, counts]
    return marked


@lowers("matrix_nms")
def matrix_nms(
    g: Graph,
    boxes: Tensor,
    scores: Tensor,
    *,
    score_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    post_threshold: float = 0.0,
    use_gaussian: bool = False,
    gaussian_sigma: float = 2.0,
    background_label: int = 0,
    normalized: bool = True,
) -> tuple[Tensor, Tensor, Tensor]:
    rule = Suppression(
        method="gaussian" if use_gaussian else "linear",
        score_threshold=score_threshold,
        nms_top_k=nms_top_k,
        keep_top_k=keep_top_k,
        post_threshold=post_threshold,
        gaussian_sigma=gaussian_sigma,
        background_label=background_label,
        normalized=normalized,
    )
    return nms(g, boxes, scores, rule)
