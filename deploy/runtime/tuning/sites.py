"""Find the convolutions of a graph that Winograd could replace, and replace them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from deploy.runtime.openvino_api import ops
from deploy.runtime.surgery import constant_of, readers, substitute
from deploy.runtime.tuning.winograd import Array, Layer, Plan, convolve

# With fewer channels, the transforms cost more than they save.
_LEAST_CHANNELS = 24


@dataclass
class Site:
    """A convolution with the bias and the activation that follow it."""

    layer: Layer
    node: Any
    weights: Array
    bias: Array
    activate: Callable[[Any], Any]
    end: Any  # the last output among them

    def rewrite(self, plan: Plan) -> None:
        x = self.node.input_value(0)
        substitute(
            self.end,
            convolve(x, self.weights, self.bias, self.activate, self.layer, plan).output(0),
        )


def find_sites(model: Any) -> list[Site]:
    """The model's constants must be folded."""
    nodes = [node for node in model.get_ordered_ops() if node.get_type_name() == "Convolution"]
    return [_site(node, layer) for node in nodes if (layer := _layer(node))]


def _layer(node: Any) -> Layer | None:
    weights = constant_of(node.input_value(1))
    if (
        weights is None
        or weights.shape[2:] != (3, 3)
        or node.get_output_partial_shape(0).is_dynamic
    ):
        return None
    attrs = node.get_attributes()
    (stride, other_stride), (dilation, other_dilation) = attrs["strides"], attrs["dilations"]
    is_even = stride == other_stride and dilation == other_dilation
    if (
        not is_even
        or ((stride, dilation) != (2, 1) and stride != 1)
        or min(weights.shape[:2]) < _LEAST_CHANNELS
    ):
        return None
    batch, channels, height, width = node.input_value(0).shape
    _, filters, rows, columns = node.output(0).shape
    top, left = attrs["pads_begin"]
    return Layer(
        batch, channels, filters, (height, width), (rows, columns), (top, left), stride, dilation
    )


def _site(node: Any, layer: Layer) -> Site:
    end, bias = node.output(0), np.zeros(layer.filters, np.float32)
    if [reader.get_type_name() for reader in readers(end)] == ["Add"]:
        (add,) = readers(end)
        shift = constant_of(add.input_value(1))
        if shift is not None and shift.shape == (1, layer.filters, 1, 1):
            end, bias = add.output(0), shift.ravel()
    activate, end = _activation(end)
    return Site(layer, node, constant_of(node.input_value(1)), bias, activate, end)  # type: ignore[arg-type]


def _activation(output: Any) -> tuple[Callable[[Any], Any], Any]:
    """The activation that alone reads an output, and its own output."""
    following = sorted(readers(output), key=lambda node: node.get_type_name())
    match [node.get_type_name() for node in following]:
        case ["Relu"]:
            return ops.relu, following[0].output(0)
        case ["HSwish"]:
            return ops.hswish, following[0].output(0)
        case ["Clamp"]:
            bounds = following[0].get_attributes()
            return lambda x: ops.clamp(x, bounds["min"], bounds["max"]), following[0].output(0)
        case ["PRelu"] if (
            slope := constant_of(following[0].input_value(1))
        ) is not None and slope.size == 1:
            return lambda x: ops.prelu(x, slope.reshape(1).copy()), following[0].output(0)
        case ["Multiply", "Sigmoid"] if readers(following[1].output(0)) == following[:1]:
            return ops.swish, following[0].output(0)
    return lambda x: x, output
