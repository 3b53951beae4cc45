"""Dense 3×3 convolutions of stride 1 or 2, by our own Winograd kernel."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from deploy.backend.openvino_api import Value, ov
from deploy.backend.rewrites import winograd
from deploy.backend.rewrites.blocks import ConvolutionBlock, layers_of
from deploy.backend.rewrites.native import Native

TILES = (4, 5, 6)
# By their number, as in source/transforms.hpp.
_POINTS = {
    4: (0.5, -0.5, 1.25, -1.25),
    5: (0, 0.625, -0.625, 1.5, -1.5),
    6: (0.375, -0.375, 0.75, -0.75, 2, -2),
    7: (0, 0.5, -0.5, 1, -1, 2, -2),
}
_LEAST_CHANNELS = 8
_MOST_COST = 0.75  # of the direct product, which is nearer the processor's peak
# Prepared weights are up to seven times as large, and gain only while they stay in the cache.
_MOST_PREPARED_BYTES = 3e6
# A block's tiles should stay in the cache, and yet share the reading or transforming of weights.
_BLOCK_IF_PREPARED, _BLOCK_IF_NOT = 24, 64
# The cost of each value, in multiplications, as measured on 32 shapes of layer.
_TRANSFORMING_A_PIXEL, _TRANSFORMING_A_WEIGHT, _READING_A_WEIGHT = 8, 6, 3


class Tiling(NamedTuple):
    tile: int
    block: int
    is_prepared: bool


class NativeWinograd(Native):
    title = "convolution{s} as Winograd"
    is_exact = False

    def find(self, graph: ov.Model) -> list[ConvolutionBlock]:
        return [
            ConvolutionBlock.with_residual(layer)
            for layer in layers_of(graph)
            if (square := layer.window.square)
            and (square[:2] == (3, 1) or square == (3, 2, 1))
            and not layer.levels
            and min(layer.channels, layer.filters) >= _LEAST_CHANNELS
        ]

    def variant_for(self, match: ConvolutionBlock) -> Tiling | None:
        best = min(_candidates(match), key=lambda variant: _cost(match, variant))
        return best if _cost(match, best) < _MOST_COST * match.multiplications else None

    def apply(self, match: ConvolutionBlock, variant: Tiling, *inputs: Value) -> ov.Node:
        (layer,) = match.layers
        rows = layer.convolution.weights.reshape(layer.filters, -1).T
        if variant.is_prepared:
            along = _weight_transform(variant.tile, layer.window.down.stride).astype(np.float32)
            taps = np.ascontiguousarray(layer.convolution.weights.transpose(2, 3, 1, 0))
            # Not by BLAS, whose threads would go on spinning after it.
            halfway = np.einsum("jx,yxcf->yjcf", along, taps)
            rows = np.einsum("iy,yjcf->ijcf", along, halfway).reshape(-1, layer.filters)
        weights = self._panels(layer, rows)
        return self._operator("Winograd", match, layer.window, inputs, weights, **variant._asdict())

    def more_bytes(self, match: ConvolutionBlock, variant: Tiling) -> int:
        added_taps = (variant.tile + 2) ** 2 - 9 if variant.is_prepared else 0
        return 2 * match.weight_bytes // 9 * added_taps  # with a copy, while they are packed


def _candidates(match: ConvolutionBlock) -> Iterator[Tiling]:
    for tile in TILES:
        is_prepared = match.weight_bytes / 9 * (tile + 2) ** 2 <= _MOST_PREPARED_BYTES
        yield Tiling(tile, _BLOCK_IF_PREPARED if is_prepared else _BLOCK_IF_NOT, is_prepared)


def _cost(match: ConvolutionBlock, variant: Tiling) -> float:
    """A guess, in multiplications."""
    (batch, _, *sides), (layer,) = match.end.shape, match.layers
    _, stride, dilation, *_ = layer.window.down
    tiles = batch * math.prod(-(-side // (variant.tile * dilation)) * dilation for side in sides)
    positions, pairs = ((variant.tile - 1) * stride + 3) ** 2, layer.channels * layer.filters
    a_position = pairs + _TRANSFORMING_A_PIXEL * (layer.channels + layer.filters)
    a_weight = _READING_A_WEIGHT if variant.is_prepared else _TRANSFORMING_A_WEIGHT
    passes = math.ceil(tiles / variant.block)
    return tiles * positions * a_position + passes * (variant.tile + 2) ** 2 * pairs * a_weight


def _weight_transform(tile: int, stride: int) -> np.ndarray:
    """G along one axis, as in source/transforms.hpp."""
    if stride == 1:
        return winograd.evaluation(_POINTS[tile + 1], 3)
    outer = np.insert(winograd.evaluation(_POINTS[tile], 2), 1, 0, axis=1)
    return np.vstack([outer, [0, 1, 0]])
