"""Winograd's minimal filtering, written with stock OpenVINO operators, channels last.

A tile of m×m outputs takes (m+2)² multiplications for each pair of channels, not 9m².
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deploy.runtime.openvino_api import ops

Array = NDArray[Any]

# In this order. Point 1 comes second, which is where the bias goes in.
_POINTS = (0, 1, -1, 2, -2, 0.5, -0.5)


@dataclass(frozen=True)
class Layer:
    """A dense 3×3 convolution, by its shapes. Pairs are height first."""

    batch: int
    channels: int
    filters: int
    size: tuple[int, int]
    out_size: tuple[int, int]
    pads: tuple[int, int]  # before
    stride: int
    dilation: int

    @property
    def multiplications(self) -> int:
        return 9 * self.batch * self.channels * self.filters * math.prod(self.out_size)


@dataclass(frozen=True)
class Plan:
    tile: int
    # Transform rows and columns in turn: fewer multiplications, but one more pass over memory.
    separable: bool = False


def _cook_toom(outputs: int, taps: int) -> tuple[Array, Array, Array]:
    """(A, G, B) such that y = A · ((G·w) ∘ (B·x)) along one axis."""
    count = outputs + taps - 1
    points = np.array(_POINTS[: count - 1], float)

    def evaluate(terms: int) -> Array:  # at the points, and at infinity
        return np.vstack([np.vander(points, terms, increasing=True), np.eye(terms)[-1]])

    return evaluate(outputs).T, evaluate(taps), np.linalg.inv(evaluate(count)).T


def matrices(tile: int, stride: int) -> tuple[Array, Array, Array]:
    if stride == 1:
        return _cook_toom(tile, 3)
    # At stride 2 the even inputs meet two taps, which Winograd can shorten, and the odd ones one.
    a, g, b = _cook_toom(tile, 2)
    taps, inputs = np.eye(3), np.eye(2 * tile + 1)
    return (
        np.hstack([a, np.eye(tile)]),
        np.vstack([g @ taps[::2], taps[[1] * tile]]),
        np.vstack([b @ inputs[::2], inputs[1::2]]),
    )


def _tiles(layer: Layer, tile: int, axis: int) -> tuple[Array, Array]:
    """Along one axis: the inputs [tiles, span] and the outputs [tiles, tile] of each tile."""
    step, count = layer.dilation, layer.out_size[axis]
    firsts = np.array([i for phase in range(step) for i in range(phase, count, tile * step)])[
        :, None
    ]
    span = (tile - 1) * layer.stride + 3
    return firsts * layer.stride - layer.pads[axis] + np.arange(span) * step, firsts + np.arange(
        tile
    ) * step


def multiplications(layer: Layer, tile: int) -> int:
    cells = math.prod(_tiles(layer, tile, axis)[0].size for axis in (0, 1))
    return layer.batch * cells * layer.channels * layer.filters


def weight_bytes(layer: Layer, tile: int) -> int:
    return 4 * len(matrices(tile, layer.stride)[1]) ** 2 * layer.channels * layer.filters


def convolve(x: Any, weights: Array, bias: Array, activate: Any, layer: Layer, plan: Plan) -> Any:
    """The convolution, its bias and `activate`, on and to [batch, channels, height, width]."""
    a, g, b = matrices(plan.tile, layer.stride)
    (ys, out_ys), (xs, out_xs) = (_tiles(layer, plan.tile, axis) for axis in (0, 1))
    tiles, span = layer.batch * len(ys) * len(xs), len(b)

    pixels = ops.reshape(ops.transpose(x, [0, 2, 3, 1]), [-1, layer.channels], False)
    gathered = ops.gather(pixels, _cell_numbers(ys, xs, layer.batch, layer.size), 0)
    spectra = _transform(b, gathered, tiles, layer.channels, plan.separable)

    # One matrix product for each position in the tile, as a grouped 1×1 convolution.
    kernels = np.kron(g, g).astype(np.float32) @ weights.reshape(-1, 9).T
    kernels = ops.constant(
        kernels.reshape(span**2, layer.filters, layer.channels, 1, 1), shared_memory=True
    )
    spectra = ops.transpose(
        ops.reshape(spectra, [layer.batch, len(ys), len(xs), -1], False), [0, 3, 1, 2]
    )
    products = ops.group_convolution(spectra, kernels, [1, 1], [0, 0], [0, 0], [1, 1])
    # Every output of a tile takes position (1, 1) with a factor of 1.
    biases = np.zeros((span, span, layer.filters), np.float32)
    biases[1, 1] = bias
    products = ops.transpose(ops.add(products, biases.reshape(1, -1, 1, 1)), [0, 2, 3, 1])

    outputs = activate(_transform(a, products, tiles, layer.filters, plan.separable))
    cells = _cell_numbers(out_ys, out_xs, layer.batch, layer.out_size)
    order = np.argsort(cells)[: layer.batch * math.prod(layer.out_size)].astype(np.int32)
    y = ops.gather(ops.reshape(outputs, [-1, layer.filters], False), order, 0)
    return ops.transpose(ops.reshape(y, [layer.batch, *layer.out_size, -1], False), [0, 3, 1, 2])


def _cell_numbers(ys: Array, xs: Array, batch: int, size: tuple[int, int]) -> Array:
    """Row numbers of each tile's pixels. Outside the picture, one past the end: Gather gives 0."""
    y, x = ys[:, None, :, None], xs[None, :, None, :]
    inside = (y >= 0) & (y < size[0]) & (x >= 0) & (x < size[1])
    first = np.arange(batch).reshape(-1, 1, 1, 1, 1) * math.prod(size)
    return (
        np.where(inside, first + y * size[1] + x, batch * math.prod(size)).astype(np.int32).ravel()
    )


def _transform(matrix: Array, x: Any, tiles: int, channels: int, separable: bool) -> Any:
    """Apply a matrix along both axes of every tile."""
    rows, span = matrix.shape

    def times(left: Array, right: Any, *shape: int) -> Any:
        left = ops.constant(left[None].astype(np.float32))
        return ops.matmul(left, ops.reshape(right, list(shape), False), False, False)

    if not separable:
        return times(np.kron(matrix, matrix), x, tiles, span**2, channels)
    return times(
        matrix, times(matrix, x, tiles, span, span * channels), tiles * rows, span, channels
    )
