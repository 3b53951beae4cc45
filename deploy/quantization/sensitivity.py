"""Rank a network's layers by how much INT8 in each one alone moves the network's outputs."""

import time

import numpy as np

from deploy.backend.devices.settings import F32
from deploy.backend.graph.editing import constant_of
from deploy.backend.openvino_api import core, ops, ov
from deploy.support.progress import progress

_LAYERS = ("Convolution", "GroupConvolution", "ConvolutionBackpropData", "MatMul")
_SECONDS_OF_INFERENCE = 60


def _layers(network: ov.Model) -> list[ov.Node]:
    nodes = (node for node in network.get_ordered_ops() if node.get_type_name() in _LAYERS)
    return [node for node in nodes if constant_of(node.input_value(1)) is not None]


def most_sensitive_first(network: ov.Model, feeds: list[list[np.ndarray]]) -> list[str]:
    def run(model: ov.Model) -> list[list[np.ndarray]]:
        compiled = core().compile_model(model, "CPU", F32)
        return [list(compiled(feed).values()) for feed in feeds]

    start, count = time.monotonic(), len(_layers(network))
    expected = run(network)
    affordable = _SECONDS_OF_INFERENCE / max(count, 1) / (time.monotonic() - start)
    feeds = feeds[: max(1, int(len(feeds) * affordable))]

    sensitivity = {}
    for place in progress(range(count), count, "Ranking layers"):
        rounded = network.clone()
        layer = _layers(rounded)[place]
        _round(layer)
        pairs = (
            pair
            for outputs in zip(run(rounded), expected, strict=False)
            for pair in zip(*outputs, strict=True)
        )
        sensitivity[layer.get_friendly_name()] = sum(
            np.mean((a - b) ** 2) / (b.var() + 1e-12) for a, b in pairs
        )
    return sorted(sensitivity, key=lambda name: -sensitivity[name])


def _round(layer: ov.Node) -> None:
    """Round a layer's input and weights to 8 bits, with ranges at NNCF's granularity."""
    kind, x = layer.get_type_name(), layer.input_value(0)
    weights = layer.input_value(1).get_node().data
    is_depthwise = kind == "GroupConvolution" and weights.shape[2] == 1
    axes = [axis for axis in range(len(x.partial_shape)) if axis != 1 or not is_depthwise]
    low = ops.reduce_min(x, axes, True)
    high = ops.add(ops.reduce_max(x, axes, True), np.float32(1e-6))
    step = ops.divide(ops.subtract(high, low), np.float32(255))
    levels = ops.round(ops.divide(ops.subtract(x, low), step), "half_to_even")
    layer.input(0).replace_source_output(ops.add(ops.multiply(levels, step), low).output(0))

    within_filter = 0 if kind == "MatMul" else tuple(range(1, weights.ndim))
    unit = np.abs(weights).max(within_filter, keepdims=True) / 127 + np.float32(1e-30)
    layer.input(1).replace_source_output(ops.constant(np.rint(weights / unit) * unit).output(0))
