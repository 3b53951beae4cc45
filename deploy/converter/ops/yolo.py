"""YOLO's box decoding."""

import numpy as np

from deploy.converter.graph.builder import Graph
from deploy.converter.graph.tensor import Tensor
from deploy.converter.ops.registry import lowers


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
    (n, _, h, w), count = x.dims, len(anchors) // 2
    # Opset 10 has no Range, so the grid and the priors are constants.
    cell = np.dstack(np.meshgrid(range(w), range(h))).reshape(h * w, 2)
    prior = np.reshape(anchors, (-1, 1, 2)) / (w * downsample_ratio, h * downsample_ratio)

    head = x[:, count:] if iou_aware else x
    head = head.reshape(n, count, 5 + class_num, h * w).transpose(0, 1, 3, 2)
    xy, wh, objectness, logits = head.split([2, 2, 1, class_num], axis=3)
    centre = (g.Sigmoid(xy) * scale_x_y + (cell - (scale_x_y - 1) / 2)) / (w, h)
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
