"""Dense 3×3 convolutions as Winograd in stock operators, where our kernels cannot be had."""

from deploy.backend.openvino_api import Value, ov
from deploy.backend.rewrites import minimal_filtering
from deploy.backend.rewrites.chains import Chain, layers_of
from deploy.backend.rewrites.minimal_filtering import Layer

# With fewer channels, the transforms cost more than they save.
_LEAST_CHANNELS = 24
_LEAST_MULTIPLICATIONS = 20_000_000  # a smaller layer takes too little time to matter
_TILES_TIMED = 3
_MULTIPLICATIONS_PER_BYTE_READ = 7
_COPIES_OF_WEIGHTS = 3  # while they are compiled and cached


class Winograd:
    """A variant is a tile's side."""

    title = "convolutions as Winograd"
    most_time = 0.93

    def find(self, graph: ov.Model) -> list[Chain]:
        return [
            Chain([layer])
            for layer in layers_of(graph)
            if (layer.window.size, layer.window.stride) == (3, 1)
            and min(layer.channels, layer.filters) >= _LEAST_CHANNELS
        ]

    def variants(self, site: Chain) -> list[int]:
        """The tiles with the least arithmetic, counting the reading of their weights as some."""
        if site.multiplications < _LEAST_MULTIPLICATIONS:
            return []

        def cost(tile: int) -> float:
            reading = _MULTIPLICATIONS_PER_BYTE_READ * self.weight_bytes(site, tile)[1]
            return minimal_filtering.multiplications(_shapes(site), tile) + reading

        tiles = [tile for tile in minimal_filtering.TILES if cost(tile) < site.multiplications]
        return sorted(tiles, key=cost)[:_TILES_TIMED]

    def apply(self, site: Chain, variant: int, *inputs: Value) -> ov.Node:
        (layer,), (x,) = site.layers, inputs
        weights, bias = layer.convolution.weights, layer.convolution.bias
        return minimal_filtering.convolve(
            x, weights, bias, layer.activation.plain, _shapes(site), variant
        )

    def weight_bytes(self, site: Chain, variant: int) -> tuple[int, int]:
        return site.weight_bytes, minimal_filtering.weight_bytes(_shapes(site), variant)

    def peak_bytes(self, site: Chain, variant: int) -> int:
        layer, weights = _shapes(site), self.weight_bytes(site, variant)[1]
        cells = minimal_filtering.multiplications(layer, variant) // layer.channels // layer.filters
        # Transformed tiles, before and after the products, pass through memory.
        return _COPIES_OF_WEIGHTS * weights + 4 * cells * (layer.channels + layer.filters)


def _shapes(site: Chain) -> Layer:
    batch, channels, height, width = site.inputs[0].shape
    _, filters, rows, columns = site.end.shape
    _, _, dilation, top, left = site.layers[0].window
    return Layer(batch, channels, filters, (height, width), (rows, columns), (top, left), dilation)
