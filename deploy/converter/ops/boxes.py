"""Anchors, priors, and the decoding of boxes against them, YOLO's included."""

import math

import numpy as np

from deploy.converter.graph import compose
from deploy.converter.graph.builder import Graph, Tensor
from deploy.converter.ops.registry import lowers
from deploy.errors import unsupported


def corners(boxes: Tensor) -> tuple[Tensor, Tensor]:
    """(x1, y1) and (x2, y2)."""
    return boxes[..., :2], boxes[..., 2:]


def decode(priors: Tensor, deltas: Tensor, offset: int, most: float | None = None) -> Tensor:
    """Move each prior's centre and scale its sides. `offset` is 1 where a side counts pixels."""
    g = deltas.graph
    (low, high), (shift, growth) = corners(priors), corners(deltas)
    sides = high - low + offset
    centre = shift * sides + (low + sides * 0.5)
    half = g.Exp(growth if most is None else g.Min(growth, most)) * sides * 0.5
    return g.concat([centre - half, centre + half - offset], deltas.rank - 1)


def clip_to(boxes: Tensor, last_hw: Tensor) -> Tensor:
    return boxes.graph.Relu(boxes.graph.Min(boxes, last_hw.take([1, 0, 1, 0], -1)))


def _cells(x: Tensor) -> Tensor:
    """[rows, columns, 2]: the column and the row of each cell of a feature map."""
    g, sides = x.graph, compose.sides_of(x)[2:]
    lines = g.positions(x, 3), g.positions(x, 2).unsqueeze(1)
    return compose.stack([compose.expand(line.cast("float32"), sides) for line in lines], 2)


def _width_and_height(x: Tensor) -> Tensor:
    return x.graph.Shape(x).take([3, 2]).cast("float32")


def _around(centres: Tensor, halves: np.ndarray) -> Tensor:
    """[rows, columns, shapes, 4], from each shape's half width and half height."""
    return centres.take([0, 1, 0, 1], 2).unsqueeze(2) + np.hstack([-halves, halves])


def _with_variances(boxes: Tensor, variances: list[float]) -> tuple[Tensor, Tensor]:
    return boxes, compose.expand(boxes.graph.tensor(variances, "float32"), compose.sides_of(boxes))


@lowers("anchor_generator")
def anchor_generator(
    g: Graph,
    x: Tensor,
    *,
    anchor_sizes: list[float],
    aspect_ratios: list[float],
    variances: list[float],
    stride: list[float],
    offset: float = 0.5,
) -> tuple[Tensor, Tensor]:
    sides = []
    for ratio in aspect_ratios:
        base_w = math.floor(math.sqrt(stride[0] * stride[1] / ratio) + 0.5)
        base_h = math.floor(base_w * ratio + 0.5)
        sides += [(size / stride[0] * base_w, size / stride[1] * base_h) for size in anchor_sizes]
    centres = _cells(x) * stride + offset * (np.array(stride) - 1)
    return _with_variances(_around(centres, (np.array(sides) - 1) / 2), variances)


@lowers("prior_box")
def prior_box(
    g: Graph,
    x: Tensor,
    image: Tensor,
    *,
    min_sizes: list[float],
    aspect_ratios: list[float],
    variances: list[float],
    max_sizes: list[float] | None = None,
    flip: bool = True,
    clip: bool = True,
    step_w: float = 0.0,
    step_h: float = 0.0,
    offset: float = 0.5,
    min_max_aspect_ratios_order: bool = False,
) -> tuple[Tensor, Tensor]:
    ratios = [1.0]
    for ratio in aspect_ratios:
        if all(abs(ratio - seen) >= 1e-6 for seen in ratios):
            ratios += [ratio, 1 / ratio] if flip else [ratio]
    sides = []
    for i, size in enumerate(min_sizes):
        shapes = [(size * math.sqrt(ratio), size / math.sqrt(ratio)) for ratio in ratios]
        if max_sizes:
            large = math.sqrt(size * max_sizes[i])
            shapes.insert(1 if min_max_aspect_ratios_order else len(shapes), (large, large))
        sides += shapes

    picture = _width_and_height(image)
    step = [step_w, step_h] if step_w and step_h else picture / _width_and_height(x)
    boxes = _around((_cells(x) + offset) * step, np.array(sides) / 2) / picture.take([0, 1, 0, 1])
    return _with_variances(g.Clip(boxes, min=0.0, max=1.0) if clip else boxes, variances)


@lowers("box_coder")
def box_coder(
    g: Graph,
    priors: Tensor,
    prior_variances: Tensor | None = None,
    deltas: Tensor | None = None,
    *,
    code_type: str,
    box_normalized: bool = True,
    axis: int = 0,
    variance: list[float] | None = None,
) -> Tensor:
    if code_type != "decode_center_size" or deltas is None:
        raise unsupported(f"code_type={code_type}, which serves training,")
    if prior_variances is not None:
        deltas = deltas * prior_variances.unsqueeze(axis)
    elif variance:
        deltas = deltas * variance
    return decode(priors.unsqueeze(axis), deltas, int(not box_normalized))


@lowers("box_clip")
def box_clip(g: Graph, boxes: Tensor, info: Tensor) -> Tensor:
    if info.shape[0] != 1:
        raise unsupported("a batch above 1")
    return clip_to(boxes, g.Floor(info[0, :2] / info[0, 2:] + 0.5) - 1)


@lowers("yolo_box")
def yolo_box(
    g: Graph,
    x: Tensor,
    picture_size: Tensor,
    *,
    anchors: list[int],
    class_num: int,
    conf_thresh: float,
    downsample_ratio: int,
    clip_bbox: bool = True,
    scale_x_y: float = 1.0,
    iou_aware: bool = False,
    iou_aware_factor: float = 0.5,
) -> tuple[Tensor, Tensor]:
    """Decode one head into pixel corners and per-class scores."""
    (n, _, h, w), count = compose.sides_of(x), len(anchors) // 2
    cell, grid = _cells(x).reshape(-1, 2), _width_and_height(x)
    prior = np.reshape(anchors, (-1, 1, 2)) / (grid * downsample_ratio)

    head = x[:, count:] if iou_aware else x
    head = head.reshape(n, count, 5 + class_num, h * w).transpose(0, 1, 3, 2)
    xy, wh, objectness, logits = head.split([2, 2, 1, class_num], axis=3)
    centre = (g.Sigmoid(xy) * scale_x_y + (cell - (scale_x_y - 1) / 2)) / grid
    half = g.Exp(wh) * (prior / 2)

    picture_wh = picture_size.cast("float32").take([1, 0], 1).reshape(n, 1, 1, 2)
    low, high = (centre - half) * picture_wh, (centre + half) * picture_wh
    if clip_bbox:
        low, high = g.Relu(low), g.Min(high, picture_wh - 1)

    confidence = g.Sigmoid(objectness)
    if iou_aware:
        overlap = g.Sigmoid(x[:, :count].reshape(n, count, h * w, 1))
        confidence = g.Pow(confidence, 1 - iou_aware_factor) * g.Pow(overlap, iou_aware_factor)
    faint = confidence < conf_thresh
    boxes = g.Where(faint, 0, g.Concat(low, high, axis=3)).reshape(n, -1, 4)
    scores = (g.Sigmoid(logits) * g.Where(faint, 0, confidence)).reshape(n, -1, class_num)

    g.stands_for(
        "yolo_box",
        [x, picture_size],
        boxes,
        scores,
        anchors=anchors,
        class_num=class_num,
        conf_thresh=conf_thresh,
        downsample_ratio=downsample_ratio,
        clip_bbox=clip_bbox,
        scale_x_y=scale_x_y,
        iou_aware=iou_aware,
        iou_aware_factor=iou_aware_factor,
    )
    return boxes, scores
