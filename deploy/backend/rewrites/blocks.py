"""Convolutions in a row, with their activations and a residual: what most rewrites match."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from deploy.backend.graph.editing import Convolution, readers
from deploy.backend.graph.quantised import Levels, levels_of
from deploy.backend.openvino_api import ov
from deploy.backend.rewrites.activations import Activation, activation_after

LARGEST_WINDOW = 15  # as in kernels/source/layers.hpp
# With fewer, rounding the input or scaling the sums costs what the products save.
_LEAST_CHANNELS, _LEAST_FILTERS = 16, 16


class Slide(NamedTuple):
    """A window along one axis, and the padding at both ends."""

    size: int
    stride: int
    dilation: int
    before: int
    after: int


class Window(NamedTuple):
    down: Slide
    across: Slide
    pads_itself: bool  # by the input's size, as ONNX's SAME_UPPER

    @classmethod
    def of(cls, node: ov.Node, size: Sequence[int]) -> "Window | None":
        """A convolution's or a pooling's, if our kernels could take it."""
        attrs = {"dilations": [1, 1]} | node.get_attributes()
        pairs = (attrs[name] for name in ("strides", "dilations", "pads_begin", "pads_end"))
        down, across = (Slide(*numbers) for numbers in zip(size, *pairs, strict=True))
        if min(*down, *across) < 0 or max(*down[:2], *across[:2]) > LARGEST_WINDOW:
            return None
        padding = attrs["auto_pad"].lower()
        return None if padding == "same_lower" else cls(down, across, padding == "same_upper")

    @property
    def square(self) -> tuple[int, ...] | None:
        """The size, the stride and the dilation, if both axes have the same."""
        return self.down[:3] if self.down[:3] == self.across[:3] else None


@dataclass
class Layer:
    convolution: Convolution
    window: Window
    activation: Activation
    output: ov.Output  # after the activation

    @classmethod
    def at(cls, node: ov.Node, is_depthwise: bool = False) -> "Layer | None":
        convolution = Convolution.at(node, is_depthwise)
        if not convolution or convolution.output.partial_shape.is_dynamic:
            return None
        window = Window.of(node, convolution.stored.shape[-2:])
        return window and cls(convolution, window, *activation_after(convolution.output))

    @property
    def channels(self) -> int:
        return int(self.convolution.input.shape[1])

    @property
    def levels(self) -> Levels | None:
        """Of its input, if it is quantised and should be faster on integers."""
        convolution = self.convolution
        is_worth_it = self.channels >= _LEAST_CHANNELS and self.filters >= _LEAST_FILTERS
        is_whole = convolution.is_pointwise or self.channels % 4 == 0
        if convolution.scales is None or not (is_worth_it and is_whole):
            return None
        has_7_bits = -64 <= convolution.stored.min() <= convolution.stored.max() <= 64
        return levels_of(convolution.node) if has_7_bits else None

    @property
    def filters(self) -> int:
        return len(self.convolution.bias)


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
    def multiplications(self) -> int:
        return sum(layer.convolution.multiplications for layer in self.layers)

    @property
    def weight_bytes(self) -> int:
        return sum(4 * layer.convolution.stored.size for layer in self.layers)
