"""A depthwise convolution with the 1×1 convolution round it, in one pass over a few rows."""

from deploy.backend.graph.editing import readers
from deploy.backend.kernels import packing
from deploy.backend.openvino_api import Value, ov
from deploy.backend.rewrites.activations import Activation
from deploy.backend.rewrites.blocks import ConvolutionBlock, Layer, layers_of
from deploy.backend.rewrites.native import Native
from deploy.support import cores

_BAND_PIXELS = 96
# Threads share a block by its rows, and each expands again those at its edge. With few rows and
# heavy 1×1 layers, as in a text recogniser, that costs more than the fusion saves.
_FEW_ROWS_A_CORE, _HEAVY_WEIGHTS = 3, 128 * 128


class Separable(Native):
    """A variant is the number of pixels in a band."""

    title = "depthwise block{s} fused"

    def find(self, graph: ov.Model) -> list[ConvolutionBlock]:
        pointwise = [layer for layer in layers_of(graph) if layer.convolution.is_pointwise]
        by_input = {layer.convolution.input: layer for layer in pointwise}
        free = {layer.output: layer for layer in pointwise}  # not yet in a chain
        chains = []
        for layer in layers_of(graph, is_depthwise=True):
            start = layer.convolution.input
            before = free.get(start) if len(readers(start)) == 1 else None
            after = by_input.get(layer.output) if len(readers(layer.output)) == 1 else None
            if layer.output.shape[0] * layer.output.shape[2] <= _FEW_ROWS_A_CORE * cores.usable():
                before, after = (_if_light(x) for x in (before, after))
            if after:
                del free[after.output]
            chains.append(ConvolutionBlock.with_residual(*filter(None, (before, layer, after))))
        return chains

    def variant_for(self, match: ConvolutionBlock) -> int:
        return _BAND_PIXELS

    def apply(self, match: ConvolutionBlock, variant: int, *inputs: Value) -> ov.Node:
        before, depthwise, after = _parts(match)
        taps = depthwise.convolution.weights.reshape(depthwise.filters, -1).T
        weights = [
            *(self._panels(before) if before else ()),
            *packing.by_vector(taps, depthwise.convolution.bias, self.library.instructions.lanes),
            *(self._panels(after) if after else ()),
        ]
        return self._operator(
            "Separable",
            match,
            depthwise.window,
            inputs,
            weights,
            band_pixels=variant,
            expanded=before.filters if before else 0,
            after_expanding=before.activation if before else Activation(),
            expands_bytes=bool(before and before.levels),
            projects=after is not None,
            before_projecting=depthwise.activation,
        )


def _if_light(layer: Layer | None) -> Layer | None:
    return layer if layer and layer.convolution.stored.size < _HEAVY_WEIGHTS else None


def _parts(match: ConvolutionBlock) -> tuple[Layer | None, Layer, Layer | None]:
    layers = dict(enumerate(match.layers, 0 if match.layers[0].convolution.stored.ndim == 4 else 1))
    return layers.get(0), layers[1], layers.get(2)
