"""Find the convolutions of a graph that Winograd could replace, and replace them."""

from dataclasses import dataclass
from typing import Any

from deploy.runtime.convolution import Convolution
from deploy.runtime.openvino_api import ops
from deploy.runtime.surgery import constant_of, readers, substitute
from deploy.runtime.tuning.winograd import Activation, Layer, convolve

# With fewer channels, the transforms cost more than they save.
_LEAST_CHANNELS = 24


@dataclass
class Site:
    """A convolution with the activation that follows it."""

    layer: Layer
    convolution: Convolution
    activate: Activation
    end: Any  # the activation's output

    def direct(self, x: Any) -> Any:
        attrs = self.convolution.node.get_attributes()
        geometry = [attrs[name] for name in ("strides", "pads_begin", "pads_end", "dilations")]
        return self.activate(ops.convolution(x, self.convolution.weights, *geometry))

    def winograd(self, x: Any, tile: int) -> Any:
        weights, bias = self.convolution.weights, self.convolution.bias
        return convolve(x, weights, bias, self.activate, self.layer, tile)

    def rewrite(self, tile: int) -> None:
        substitute(self.end, self.winograd(self.convolution.input, tile).output(0))


def find_sites(model: Any) -> list[Site]:
    """The model's constants must be folded."""
    return [
        Site(layer, convolution, *_activation(convolution.output))
        for convolution in map(Convolution.at, model.get_ordered_ops())
        if convolution and (layer := _layer(convolution))
    ]


def _layer(convolution: Convolution) -> Layer | None:
    filters, channels, *kernel = convolution.weights.shape
    attrs = convolution.node.get_attributes()
    dilation, other_dilation = attrs["dilations"]
    is_plain = kernel == [3, 3] and attrs["strides"] == [1, 1] and dilation == other_dilation
    if not is_plain or min(filters, channels) < _LEAST_CHANNELS:
        return None
    batch, _, height, width = convolution.input.shape
    _, _, rows, columns = convolution.output.shape
    top, left = attrs["pads_begin"]
    return Layer(batch, channels, filters, (height, width), (rows, columns), (top, left), dilation)


def _activation(output: Any) -> tuple[Activation, Any]:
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
