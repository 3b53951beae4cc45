"""The graph of each stage, with what pre- and post-processing can move into it."""

from typing import Any

import numpy as np

from deploy.card import Card, Nms, Preprocess, Readout, Subgraph
from deploy.runtime.decode.yolo import decode_heads
from deploy.runtime.openvino_api import ops
from deploy.runtime.plan import FLOOR, SIZES, Decoding
from deploy.runtime.preprocess import pixel_type
from deploy.runtime.surgery import (
    channels_first,
    channels_last,
    extract,
    fold_constants,
    is_quantised,
    model_of,
    reshaped,
    substitute,
)


def stage_graph(model: Any, card: Card, stage: Subgraph) -> Any:
    inputs = [name for name in stage.inputs if name not in (SIZES, FLOOR)]
    ends = stage.nms.inputs if isinstance(stage, Decoding) else stage.outputs
    part = extract(model, inputs, ends, stage.rows)
    if isinstance(stage, Decoding) and not is_quantised(part):
        fold_constants(part)
    parameters, transposed = part.get_parameters(), passed_channels_last(card, model)
    for place, name in enumerate(inputs):
        if card.preprocess and name == card.pixels:
            parameters[place] = _take_pixels(parameters[place], card.preprocess)
        elif name in transposed:
            parameters[place] = _take_channels_last(parameters[place], name in ends)

    outputs = [result.input_value(0) for result in part.get_results()]
    if isinstance(stage, Decoding):
        return _decoded(outputs, parameters, stage.nms, card.batch)
    for place, name in enumerate(ends):
        if name in transposed:
            outputs[place] = channels_last(outputs[place])
    if card.task == "segmentation" and card.readout and card.readout.values == "logits":
        outputs = _winning_class(outputs[0], card.readout)
    return model_of(outputs, parameters)


def _decoded(heads: list[Any], parameters: list[Any], stage: Nms, batch: int) -> Any:
    sizes, floor = ops.parameter([batch, 4], np.float32), ops.parameter([1], np.float32)
    outputs = [
        output
        for picture, size in enumerate(ops.split(sizes, 0, batch).outputs())
        for output in decode_heads(heads, stage, picture, size, floor)
    ]
    return model_of(outputs, [*parameters, sizes, floor])


def passed_channels_last(card: Card, model: Any) -> set[str]:
    """Tensors that pass between stages as the CPU holds them anyway.

    It puts a YOLO cell's values together, and makes RoIAlign several times as fast.
    """
    heads = {head.tensor for stage in card.stages if isinstance(stage, Nms) for head in stage.heads}
    pooled = [node for node in model.get_ops() if node.get_type_name() == "ROIAlign"]
    features = {name for node in pooled for name in node.input_value(0).get_names()}
    return heads | features.intersection(card.stages[0].outputs)


def _take_channels_last(old: Any, is_head: bool) -> Any:
    batch, channels, height, width = old.shape
    new = ops.parameter([batch, height, width, channels], np.float32)
    same = channels_first(new)
    if not is_head:
        # The CPU plugin stays channels last only behind a convolution, so an idle one follows.
        ones = np.ones((channels, 1, 1, 1, 1), np.float32)
        same = ops.group_convolution(same, ones, [1, 1], [0, 0], [0, 0], [1, 1])
    substitute(old.output(0), same.output(0))
    return new


def _take_pixels(old: Any, steps: Preprocess) -> Any:
    """Feed the network from [batch, height, width, channels] grey levels."""
    (height, width), batch, channels = steps.size, old.shape[0], len(steps.mean)
    pixels = ops.parameter([batch, height, width, channels], pixel_type(steps))
    # As whole rows, since three channels at a time would not vectorise.
    x = ops.convert(reshaped(pixels, batch * height, width * channels), np.float32)
    if any(steps.mean):
        x = ops.subtract(x, np.tile(np.array(steps.mean, np.float32), (1, width)))
    x = ops.multiply(x, np.tile(1 / np.array(steps.std, np.float32), (1, width)))
    x = reshaped(x, *pixels.shape)
    x = channels_first(x) if steps.layout == "NCHW" else x
    substitute(old.output(0), ops.convert(x, old.get_element_type()).output(0))
    return pixels


def _winning_class(scores: Any, readout: Readout) -> list[Any]:
    """The label map, and a mean of the scores, in which a NaN that the argmax hides still shows."""
    axis = readout.class_axis
    if readout.classes == 2:
        first, second = ops.split(scores, axis, 2).outputs()
        labels = ops.greater(second, first)
    else:
        labels = ops.topk(scores, 1, axis, "max", "none", "i32").output(1)
    labels = ops.convert(labels, np.uint8 if (readout.classes or 257) <= 256 else np.int32)
    node = scores.get_node()
    small = node.input_value(0) if node.get_type_name() == "Interpolate" else scores
    return [labels, ops.reduce_mean(small, [0, 1, 2, 3])]
