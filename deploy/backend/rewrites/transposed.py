"""A transposed convolution whose windows do not overlap, as a 1×1 one and a shuffle of pixels."""

from dataclasses import dataclass

import numpy as np

from deploy.backend.graph.editing import channels_first, channels_last, constant_of, readers
from deploy.backend.openvino_api import Value, ops, ov
from deploy.backend.rewrites.activations import Activation, activation_after


@dataclass
class Spreading:
    node: ov.Node
    weights: np.ndarray  # [channels, filters, rows, columns]
    bias: np.ndarray
    activation: Activation
    end: ov.Output

    @property
    def inputs(self) -> list[ov.Output]:
        return [self.node.input_value(0)]


class Transposed:
    """Its nodes are OpenVINO's own, which the rewrites after it then take."""

    title = ""
    is_exact = True

    def find(self, graph: ov.Model) -> list[Spreading]:
        return [match for node in graph.get_ordered_ops() if (match := _spreading(node))]

    def variant_for(self, match: Spreading) -> bool:
        return True

    def more_bytes(self, match: Spreading, variant: bool) -> int:
        return 0

    def apply(self, match: Spreading, variant: bool, *inputs: Value) -> ov.Node:
        (x,), (channels, filters, rows, columns) = inputs, match.weights.shape
        weights = match.weights.transpose(2, 3, 1, 0).reshape(-1, channels, 1, 1).copy()
        sums = ops.convolution(x, weights, [1, 1], [0, 0], [0, 0], [1, 1])
        bias = np.tile(match.bias, rows * columns).reshape(1, -1, 1, 1)
        cells = channels_last(match.activation.plain(ops.add(sums, bias)))
        by_row = ops.reshape(cells, [0, 0, 0, rows, columns * filters], True)
        sides = ops.multiply(ops.gather(ops.shape_of(x), [2, 3], 0), np.array([rows, columns]))
        shape = ops.concat([np.array([0]), sides, np.array([filters])], 0)
        return channels_first(ops.reshape(ops.transpose(by_row, [0, 1, 3, 2, 4]), shape, True))


def _spreading(node: ov.Node) -> Spreading | None:
    if node.get_type_name() != "ConvolutionBackpropData" or len(node.inputs()) != 2:
        return None
    weights, attrs, end = constant_of(node.input_value(1)), node.get_attributes(), node.output(0)
    if weights is None or weights.ndim != 4 or end.partial_shape.is_dynamic:
        return None
    is_padded = any(attrs["pads_begin"] + attrs["pads_end"] + attrs["output_padding"])
    if is_padded or attrs["strides"] != [*weights.shape[2:]] or attrs["dilations"] != [1, 1]:
        return None
    bias = np.zeros(weights.shape[1], np.float32)
    if [reader.get_type_name() for reader in readers(end)] == ["Add"]:
        shift = constant_of(readers(end)[0].input_value(1))
        if shift is not None and shift.shape == (1, len(bias), 1, 1):
            bias, end = shift.ravel(), readers(end)[0].output(0)
    return Spreading(node, weights, bias, *activation_after(end))
