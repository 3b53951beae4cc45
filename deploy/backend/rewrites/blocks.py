"""Convolutions in a row, with their activations and a residual: what most rewrites match."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from deploy.backend.graph.editing import Convolution, readers
from deploy.backend.openvino_api import Value, ops, ov
from deploy.backend.rewrites.activations import Activation, activation_after


class Window(NamedTuple):
    """A square kernel, and the padding before the first row and column."""

    size: int
    stride: int
    dilation: int
    top: int
    left: int


@dataclass
class Layer:
    convolution: Convolution
    window: Window
    activation: Activation
    output: ov.Output  # after the activation

    @classmethod
    def at(cls, node: ov.Node, is_depthwise: bool = False) -> "Layer | None":
        if not (convolution := Convolution.at(node, is_depthwise)):
            return None
        attrs = node.get_attributes()
        pairs = convolution.weights.shape[-2:], attrs["strides"], attrs["dilations"]
        if any(down != across for down, across in pairs) or min(attrs["pads_begin"]) < 0:
            return None
        window = Window(*(pair[0] for pair in pairs), *attrs["pads_begin"])
        return cls(convolution, window, *activation_after(convolution.output))

    @property
    def channels(self) -> int:
        return int(self.convolution.input.shape[1])

    @property
    def filters(self) -> int:
        return len(self.convolution.bias)

    def plain(self, x: Value) -> Value:
        node = self.convolution.node
        attrs = node.get_attributes()
        geometry = [attrs[name] for name in ("strides", "pads_begin", "pads_end", "dilations")]
        convolve = ops.convolution if self.convolution.weights.ndim == 4 else ops.group_convolution
        sums = convolve(x, self.convolution.weights, *geometry)
        return self.activation.plain(
            ops.add(sums, self.convolution.bias.reshape(1, -1, 1, 1).copy())
        )


def layers_of(graph: ov.Model, is_depthwise: bool = False) -> Iterator[Layer]:
    return filter(None, (Layer.at(node, is_depthwise) for node in graph.get_ordered_ops()))


class Residual(NamedTuple):
    # An input, and not the output that it reads, which another rewrite may replace meanwhile.
    operand: ov.Input
    activation: Activation
    output: ov.Output

    @classmethod
    def after(cls, output: ov.Output) -> "Residual | None":
        if [node.get_type_name() for node in readers(output)] != ["Add"]:
            return None
        (own,) = output.get_target_inputs()
        other = own.get_node().input(1 - own.get_index())
        source = other.get_source_output()
        # Where both operands could take the sum with them, the first does.
        is_ours = own.get_index() == 0 or len(readers(source)) > 1
        if not (is_ours and source.partial_shape == output.partial_shape):
            return None
        return cls(other, *activation_after(own.get_node().output(0)))


@dataclass
class ConvolutionBlock:
    layers: list[Layer]
    residual: Residual | None = None

    @classmethod
    def with_residual(cls, *layers: Layer) -> "ConvolutionBlock":
        return cls(list(layers), Residual.after(layers[-1].output))

    @property
    def inputs(self) -> list[ov.Output]:
        start = self.layers[0].convolution.input
        return [start, self.residual.operand.get_source_output()] if self.residual else [start]

    @property
    def end(self) -> ov.Output:
        return (self.residual or self.layers[-1]).output

    @property
    def shape(self) -> Hashable:
        layers = [(tuple(x.output.shape), x.window, x.activation.kind) for x in self.layers]
        return tuple(self.inputs[0].shape), *layers

    @property
    def multiplications(self) -> int:
        return sum(layer.convolution.multiplications for layer in self.layers)

    @property
    def weight_bytes(self) -> int:
        return sum(layer.convolution.weights.nbytes for layer in self.layers)

    def for_timing(self) -> "ConvolutionBlock":
        """Inside a network, OpenVINO adds a residual for free. Alone, it would copy it first."""
        return ConvolutionBlock(self.layers)

    def plain(self, x: Value) -> Value:
        for layer in self.layers:
            x = layer.plain(x)
        return x
