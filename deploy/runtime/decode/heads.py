"""The raw values of a YOLO head's boxes, computed only for cells that may hold an object."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from deploy.card import YoloHead
from deploy.runtime.convolution import Convolution
from deploy.runtime.openvino_api import ops
from deploy.runtime.surgery import channels_last, columns, reshaped

_OBJECTNESS = 4  # its place among a box's values, after x, y, width and height
# Choosing cells has a fixed cost, which a smaller layer does not earn back.
_LEAST_MULTIPLICATIONS = 40_000_000


class Priors(NamedTuple):
    """A row for each box, in Paddle's order: by anchor, then by cell."""

    values: Any  # x, y, width, height, objectness and the classes, as logits
    confidence: Any  # 0 below the head's own threshold
    geometry: Any
    objectness: Any  # of every cell, chosen or not: any fault of the network shows in it


def read_head(x: Any, head: YoloHead, picture: int, floor: Any) -> Priors:
    """From one picture of [batch, channels, rows, columns]. No score to `floor` is needed."""
    _, channels, height, width = x.shape
    anchors, geometry = len(head.anchors) // 2, _geometry(head, height, width)
    places = np.arange(anchors * head.iou_aware, channels).reshape(anchors, -1)
    layer = Convolution.ending_in(x)
    if layer and _is_worth_skipping(layer) and not head.iou_aware:
        weights, features = layer.weights[:, :, 0, 0], _cells(layer.input, picture)

        def outputs(rows: Any, wanted: NDArray[Any]) -> Any:
            return ops.add(ops.matmul(rows, weights[wanted], False, True), layer.bias[None, wanted])

        objectness = outputs(features, places[:, _OBJECTNESS])
        best = ops.sigmoid(ops.reduce_max(objectness, [1]))
        # Half, so that no rounding between this product and the next can lose a box.
        least = ops.multiply(ops.maximum(floor, np.float32(head.conf_thresh)), np.float32(0.5))
        chosen = reshaped(ops.non_zero(ops.greater_equal(best, least), "i32"), -1)
        cells = outputs(ops.gather(features, chosen, 0), places.ravel())
        geometry = ops.gather(geometry, chosen, 1)
    else:
        cells, objectness = _cells(x, picture), None

    by_anchor = columns(cells, places.min(), channels) if head.iou_aware else cells
    values = ops.transpose(reshaped(by_anchor, -1, *places.shape), [1, 0, 2])
    values = reshaped(values, -1, places.shape[1])
    logit = ops.gather(values, _OBJECTNESS, 1)
    confidence = ops.sigmoid(logit)
    if head.iou_aware:
        overlap = ops.sigmoid(reshaped(ops.transpose(columns(cells, 0, anchors), [1, 0]), -1))
        factor = np.float32(head.iou_aware_factor)
        confidence = ops.multiply(ops.power(confidence, 1 - factor), ops.power(overlap, factor))
    is_faint = ops.less(confidence, np.float32(head.conf_thresh))
    confidence = ops.select(is_faint, np.float32(0), confidence)
    return Priors(
        values, confidence, reshaped(geometry, -1, 20), logit if objectness is None else objectness
    )


def _is_worth_skipping(layer: Convolution) -> bool:
    return layer.is_pointwise and layer.multiplications >= _LEAST_MULTIPLICATIONS


def _cells(x: Any, picture: int) -> Any:
    batch, channels, _, _ = x.shape
    rows = reshaped(channels_last(x), -1, channels)
    return rows if batch == 1 else ops.split(rows, 0, batch).output(picture)


def _geometry(head: YoloHead, height: int, width: int) -> Any:
    """[anchors, cells, 20]: five sets of (x1, y1, x2, y2).

    As shares of the picture: where the centre's range starts, its length, and the prior's corners.
    In pixels: the lowest values allowed, and the highest, counted from the picture's end.
    """
    grid = np.array([width, height] * 2)
    cell = np.dstack(np.meshgrid(range(width), range(height)) * 2).reshape(1, -1, 4)
    prior = np.tile(np.reshape(head.anchors, (-1, 1, 2)), 2) / (head.downsample_ratio * grid)
    is_low = np.array([True, True, False, False])
    sets = (
        (cell - (head.scale_x_y - 1) / 2) / grid,
        head.scale_x_y / grid,
        prior * np.where(is_low, -0.5, 0.5),
        np.where(is_low & head.clip_bbox, 0, -np.inf),
        np.where(~is_low & head.clip_bbox, -1, np.inf),
    )
    return ops.constant(np.concatenate(np.broadcast_arrays(*sets), axis=-1, dtype=np.float32))
