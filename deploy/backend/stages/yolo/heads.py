"""The raw values of a YOLO head's boxes, computed only for cells that may hold an object."""

from typing import NamedTuple

import numpy as np

from deploy.backend.graph.editing import Convolution, channels_last, channels_of, columns, reshaped
from deploy.backend.openvino_api import Operand, Value, ops, ov
from deploy.card import YoloHead

# A box's values are x, y, width, height, objectness, and then the classes.
_OBJECTNESS, FIRST_CLASS = 4, 5
# Choosing cells has a fixed cost, which a smaller layer does not earn back.
_LEAST_MULTIPLICATIONS = 40_000_000


class Geometry(NamedTuple):
    """The constants of each box, each for its x1, y1, x2 and y2.

    They travel side by side in one tensor, so that choosing cells takes one Gather and not five.
    """

    # As shares of the picture:
    origin: Operand  # where the centre's range starts
    reach: Operand  # that range's length
    prior: Operand  # the anchor's corners, from its centre
    # In pixels:
    least: Operand  # the lowest values allowed
    most: Operand  # the highest, counted from the picture's end

    def pack(self, shape: Value) -> ov.Node:
        """As [anchors, cells, columns]. Each broadcasts to [anchors, cells, 4], the `shape`."""
        return ops.concat([ops.broadcast(part, shape) for part in self], 2)

    @classmethod
    def unpack(cls, packed: Value) -> "Geometry":
        return cls(*ops.split(packed, 1, len(cls._fields)).outputs())


class Priors(NamedTuple):
    """A row for each box, in Paddle's order: by anchor, then by cell."""

    values: Value  # as logits
    confidence: Value  # 0 below the head's own threshold
    geometry: Value  # packed
    objectness: Value  # of every cell, chosen or not: any fault of the network shows in it


def read_head(x: ov.Output, head: YoloHead, picture: int, floor: Value) -> Priors:
    """From one picture of [batch, channels, rows, columns]. No score to `floor` is needed."""
    channels, anchors, layer = channels_of(x), len(head.anchors) // 2, Convolution.ending_in(x)
    is_skipping = layer and _is_worth_skipping(layer) and not head.iou_aware
    geometry = _geometry(head, layer.input if layer and is_skipping else x)
    places = np.arange(anchors * head.iou_aware, channels).reshape(anchors, -1)
    if layer and is_skipping:
        weights, features = layer.weights[:, :, 0, 0], _cells(layer.input, picture)

        def outputs(rows: Value, wanted: np.ndarray) -> Value:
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
    geometry = reshaped(geometry, -1, 4 * len(Geometry._fields))
    return Priors(values, confidence, geometry, logit if objectness is None else objectness)


def _is_worth_skipping(layer: Convolution) -> bool:
    is_open = layer.output.partial_shape.is_dynamic
    return layer.is_pointwise and (is_open or layer.multiplications >= _LEAST_MULTIPLICATIONS)


def _cells(x: ov.Output, picture: int) -> Value:
    batch, rows = x.partial_shape[0].get_length(), reshaped(channels_last(x), -1, channels_of(x))
    return rows if batch == 1 else ops.split(rows, 0, batch).output(picture)


def _geometry(head: YoloHead, x: ov.Output) -> ov.Node:
    """For the cells of [batch, channels, rows, columns]. At a fixed size it folds to a constant."""
    sides = np.array(x.shape) if x.partial_shape.is_static else ops.shape_of(x)
    width, count = ops.gather(sides, 3, 0), ops.reduce_prod(ops.gather(sides, [2, 3], 0), 0)
    number = reshaped(ops.range(np.int64(0), count, np.int64(1), "i64"), -1, 1)
    column = ops.floor_mod(number, width)
    cell = ops.convert(ops.concat([column, ops.divide(number, width)] * 2, 1), np.float32)
    grid = ops.convert(ops.gather(sides, [3, 2, 3, 2], 0), np.float32)
    is_low = np.array([True, True, False, False])
    anchor = np.tile(np.reshape(head.anchors, (-1, 1, 2)), 2) / head.downsample_ratio
    shape = ops.concat([np.array([len(anchor)]), reshaped(count, 1), np.array([4])], 0)
    return Geometry(
        origin=ops.divide(ops.subtract(cell, np.float32((head.scale_x_y - 1) / 2)), grid),
        reach=ops.divide(np.float32(head.scale_x_y), grid),
        prior=ops.divide(np.float32(anchor * np.where(is_low, -0.5, 0.5)), grid),
        least=np.float32(np.where(is_low & head.clip_bbox, 0, -np.inf)),
        most=np.float32(np.where(~is_low & head.clip_bbox, -1, np.inf)),
    ).pack(shape)
