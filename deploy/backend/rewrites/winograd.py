"""Dense 3×3 convolutions as Winograd. A variant is a tile's side."""

from dataclasses import dataclass

from deploy.backend.convolution import Convolution
from deploy.backend.openvino_api import Value, ops, ov
from deploy.backend.rewrites import minimal_filtering
from deploy.backend.rewrites.minimal_filtering import Activation, Layer
from deploy.backend.surgery import constant_of, readers

# With fewer channels, the transforms cost more than they save.
_LEAST_CHANNELS = 24
_TILES_TIMED = 3
_MULTIPLICATIONS_PER_BYTE_READ = 7


@dataclass
class Site:
    """A convolution with the activation that follows it."""

    shape: Layer
    convolution: Convolution
    activate: Activation
    end: ov.Output

    @property
    def start(self) -> ov.Output:
        return self.convolution.input

    @property
    def multiplications(self) -> int:
        return self.shape.multiplications

    def plain(self, x: Value) -> Value:
        attrs = self.convolution.node.get_attributes()
        geometry = [attrs[name] for name in ("strides", "pads_begin", "pads_end", "dilations")]
        return self.activate(ops.convolution(x, self.convolution.weights, *geometry))


class Winograd:
    title = "convolutions as Winograd"

    def find(self, graph: ov.Model) -> list[Site]:
        return [
            Site(layer, convolution, *_activation(convolution.output))
            for convolution in map(Convolution.at, graph.get_ordered_ops())
            if convolution and (layer := _layer(convolution))
        ]

    def variants(self, site: Site) -> list[int]:
        """The tiles with the least arithmetic, counting the reading of their weights as some."""

        def cost(tile: int) -> float:
            reading = _MULTIPLICATIONS_PER_BYTE_READ * self.weight_bytes(site, tile)[1]
            return minimal_filtering.multiplications(site.shape, tile) + reading

        tiles = [tile for tile in minimal_filtering.TILES if cost(tile) < site.multiplications]
        return sorted(tiles, key=cost)[:_TILES_TIMED]

    def apply(self, site: Site, variant: int, x: Value) -> ov.Node:
        weights, bias = site.convolution.weights, site.convolution.bias
        return minimal_filtering.convolve(x, weights, bias, site.activate, site.shape, variant)

    def weight_bytes(self, site: Site, variant: int) -> tuple[int, int]:
        return site.convolution.weights.nbytes, minimal_filtering.weight_bytes(site.shape, variant)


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


def _activation(output: ov.Output) -> tuple[Activation, ov.Output]:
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
