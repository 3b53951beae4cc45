"""Recognise a convolution and its bias in an OpenVINO graph."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from deploy.backend.openvino_api import ov
from deploy.backend.surgery import constant_of, readers


@dataclass
class Convolution:
    """A convolution with constant weights, and its bias. Constants must be folded."""

    node: ov.Node
    weights: NDArray[np.float32]
    bias: NDArray[np.float32]
    output: ov.Output  # after the bias

    @classmethod
    def at(cls, node: ov.Node, is_depthwise: bool = False) -> "Convolution | None":
        """A dense one, unless it `is_depthwise`."""
        kind = "GroupConvolution" if is_depthwise else "Convolution"
        if node.get_type_name() != kind or node.get_output_partial_shape(0).is_dynamic:
            return None
        weights, output = constant_of(node.input_value(1)), node.output(0)
        if weights is None or len(output.shape) != 4:
            return None
        if is_depthwise and weights.shape[1:3] != (1, 1):
            return None
        if [reader.get_type_name() for reader in readers(output)] == ["Add"]:
            (add,) = readers(output)
            shift = constant_of(add.input_value(1))
            if shift is not None and shift.shape == (1, len(weights), 1, 1):
                return cls(node, weights, shift.ravel(), add.output(0))
        return cls(node, weights, np.zeros(len(weights), np.float32), output)

    @classmethod
    def ending_in(cls, output: ov.Output) -> "Convolution | None":
        node = output.get_node()
        layer = cls.at(node.input_value(0).get_node() if node.get_type_name() == "Add" else node)
        return layer if layer and layer.output == output else None

    @property
    def input(self) -> ov.Output:
        return self.node.input_value(0)

    @property
    def is_pointwise(self) -> bool:
        attrs = self.node.get_attributes()
        is_plain = attrs["strides"] == [1, 1] and not any(attrs["pads_begin"] + attrs["pads_end"])
        return is_plain and self.weights.shape[2:] == (1, 1)

    @property
    def multiplications(self) -> int:
        return math.prod(self.output.shape) * self.weights[0].size
