"""Region proposals and their routing through a feature pyramid, for one picture."""

import math
from bisect import bisect_left
from typing import Any

import numpy as np

from deploy.converter.graph import compose
from deploy.converter.graph.builder import END, Graph, Tensor
from deploy.converter.ops.boxes import clip_to, corners, decode
from deploy.converter.ops.nms import suppress
from deploy.converter.ops.registry import lowers
from deploy.errors import ModelError, UnsupportedError


def _count(rows: Tensor) -> Tensor:
    return rows.length().cast("int32")


def check_one_picture(count: int | None) -> None:
    if count != 1:
        raise ModelError("two-stage detectors are exported at a batch of 1. Leave out --batch.")


def _variances_of(anchors: Tensor, variances: Tensor) -> Tensor:
    """Mostly they are the same for all anchors, and need not be made for each."""
    source = variances
    while (node := source.made_by("Reshape")) and node.inputs[0].shape[-1:] == (4,):
        source = node.inputs[0]
    if (spread := source.made_by("Expand")) and spread.inputs[0].rank < 2:
        return spread.inputs[0]
    rows = variances.reshape(-1, 4)
    is_uniform = rows.value is not None and (rows.value == rows.value[0]).all()
    return rows[:1] if is_uniform else rows.take(anchors)


@lowers("generate_proposals")
def generate_proposals(
    g: Graph,
    scores: Tensor,
    deltas: Tensor,
    picture: Tensor,
    anchors: Tensor,
    variances: Tensor,
    *,
    pre_nms_top_n: int,
    post_nms_top_n: int,
    nms_thresh: float,
    min_size: float,
    eta: float = 1.0,
    pixel_offset: bool = True,
) -> tuple[Tensor, Tensor, Tensor]:
    """`picture` is (height, width), followed in Paddle 1.x by the scale that `min_size` ignores."""
    check_one_picture(scores.shape[0])
    if eta < 1 and nms_thresh > 0.5:
        raise UnsupportedError(f"opset 10 cannot express eta={eta:g}. Export with eta: 1.")
    offset, picture = int(pixel_offset), picture.reshape(-1)

    flat = scores.transpose(0, 2, 3, 1).reshape(-1)
    score, best = compose.top_k(flat, pre_nms_top_n if pre_nms_top_n > 0 else None)
    deltas = deltas.transpose(0, 2, 3, 1).reshape(-1, 4).take(best)
    deltas = deltas * _variances_of(best, variances)
    boxes = decode(anchors.reshape(-1, 4).take(best), deltas, offset, most=math.log(1000 / 16))
    boxes = clip_to(boxes, picture[:2] - offset)

    low, high = corners(boxes)
    sides = (high - low) / (picture[2:] if picture.size == 3 else 1) + offset
    is_small = g.ReduceMin(sides, axes=[1], keepdims=0) < max(min_size, 1.0)
    if nms_thresh > 0:
        # Ranks stand in for the scores, which may be negative or tie.
        ranks = g.Where(is_small, -1.0, (score.length() - g.positions(score)).cast("float32"))
        most = post_nms_top_n if post_nms_top_n > 0 else score.shape[0] or END
        picked = suppress(boxes.unsqueeze(0), ranks.unsqueeze(0, 1), most, nms_thresh, 0, offset)
        kept = picked[:, 2]
    else:
        kept = g.nonzero(~is_small)

    # Nothing left gives one box of zeros.
    kept = g.concat([kept, score.length()], 0).slice(0, 0, compose.maximum(kept.length(), 1))
    rois = g.concat([boxes, np.zeros((1, 4))], 0).take(kept)
    return rois, g.concat([score, [0.0]], 0).take(kept).unsqueeze(1), _count(rois)


@lowers("collect_fpn_proposals")
def collect_fpn_proposals(
    g: Graph, rois: list[Tensor], scores: list[Tensor], counts: Any = None, *, post_nms_top_n: int
) -> tuple[Tensor, Tensor]:
    _, best = compose.top_k(g.concat(scores, 0).reshape(-1), post_nms_top_n)
    chosen = g.concat(rois, 0).take(best)
    return chosen, _count(chosen)


def _least_area(level: int, refer_level: int, refer_scale: int) -> np.float32:
    """The smallest float32 area that Paddle sends to this level. A comparison with it is exact."""

    def level_of(bits: int) -> float:
        side = np.sqrt(np.int32(bits).view(np.float32))
        return float(
            np.log2(side / np.float32(refer_scale) + np.float32(1e-6)) + np.float32(refer_level)
        )

    finite_floats = range(0x7F800000)
    return np.int32(bisect_left(finite_floats, float(level), key=level_of)).view(np.float32)


@lowers("distribute_fpn_proposals")
def distribute_fpn_proposals(
    g: Graph,
    rois: Tensor,
    rois_num: Tensor | None = None,
    *,
    min_level: int,
    max_level: int,
    refer_level: int,
    refer_scale: int,
    pixel_offset: bool = True,
) -> tuple[list[Tensor], list[Tensor], Tensor]:
    if max_level < min_level:
        raise ModelError(f"max_level {max_level} is below min_level {min_level}")
    check_one_picture(1 if rois_num is None else rois_num.size)
    low, high = corners(rois)
    sides = g.Where(high < low, 0, high - low + int(pixel_offset))
    area = sides[:, :1] * sides[:, 1:]
    bounds = [_least_area(k + 1, refer_level, refer_scale) for k in range(min_level, max_level)]
    steps_up = (~(area < np.array([*bounds, np.inf]))).cast("float32")
    level = g.ReduceSum(steps_up, axes=[1], keepdims=0).cast("int32")

    members = [g.nonzero(g.Equal(level, k)) for k in range(len(bounds) + 1)]
    restore = compose.argsort(g.concat(members, 0)).cast("int32").unsqueeze(1)
    return [rois.take(m) for m in members], [_count(m) for m in members], restore
