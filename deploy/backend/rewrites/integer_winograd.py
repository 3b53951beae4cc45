"""Quantised 3×3 convolutions of stride 1, by Winograd on integers."""

import numpy as np

from deploy.backend.kernels import packing
from deploy.backend.openvino_api import Value, ov
from deploy.backend.rewrites.blocks import ConvolutionBlock, Layer, layers_of
from deploy.backend.rewrites.native import Native

# As in source/integer_winograd.cpp: the channels that are summed in 32 bits, the transform of the
# weights, and how much each row of the inputs' transform can enlarge a value.
_CHUNK = 128
_G = np.array([[1, 0, 0], [1, 1, 1], [1, -1, 1], [1, 2, 4], [1, -2, 4], [0, 0, 1]], np.float32)
_GROWTH = np.array([10, 10, 10, 6, 6, 10])
_LEAST_CHANNELS = 32
_BLOCK = 64


class IntegerWinograd(Native):
    """A variant is the number of tiles that share one transform of the weights."""

    title = "convolution{s} as Winograd on integers"

    def find(self, graph: ov.Model) -> list[ConvolutionBlock]:
        return [
            ConvolutionBlock.with_residual(layer)
            for layer in layers_of(graph)
            if (layer.window.square or ())[:2] == (3, 1) and layer.levels and _sums_fit(layer)
        ]

    def variant_for(self, match: ConvolutionBlock) -> int | None:
        is_large = min(list(match.end.shape)[2:]) > 4
        return _BLOCK if match.layers[0].channels >= _LEAST_CHANNELS and is_large else None

    def apply(self, match: ConvolutionBlock, variant: int, *inputs: Value) -> ov.Node:
        (layer,), instructions = match.layers, self.library.instructions
        convolution, lanes = layer.convolution, instructions.lanes
        assert layer.levels and convolution.scales is not None
        taps = convolution.stored.reshape(layer.filters, layer.channels, 9)
        weights = [
            packing.byte_header(layer.levels, convolution.bias, convolution.scales, lanes),
            *packing.paired_panels(taps, instructions.panel, lanes),
        ]
        return self._operator(
            "IntegerWinograd", match, layer.window, inputs, weights, block=variant
        )


def _sums_fit(layer: Layer) -> bool:
    """Whatever the input. They do unless most weights of a filter are near its largest."""
    sizes = np.abs(layer.convolution.stored).reshape(layer.filters, layer.channels, 9)
    totals = np.add.reduceat(sizes, range(0, layer.channels, _CHUNK), axis=1, dtype=np.int32)
    most = abs(_G) * _GROWTH[:, None]
    return bool((totals @ np.kron(most, most).T).max() * 255 < 2**31)
