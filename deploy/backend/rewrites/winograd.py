"""Dense 3×3 convolutions as Winograd in stock operators, where our kernels cannot be had."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from deploy.backend.graph.editing import channels_first, channels_last, reshaped
from deploy.backend.openvino_api import Value, ops, ov
from deploy.backend.rewrites.blocks import ConvolutionBlock, layers_of

ActivationNodes = Callable[[Value], Value]

# Larger tiles would need more points, and lose too many digits.
TILES = (2, 3, 4, 5, 6)
# In this order. Point 1 comes second, which is where the bias goes in.
_POINTS = (0, 1, -1, 2, -2, 0.5, -0.5)

# With fewer channels, the transforms cost more than they save.
_LEAST_CHANNELS = 24
_LEAST_MULTIPLICATIONS = 20_000_000  # a smaller layer takes too little time to matter
_MOST_COST = 0.6
_MULTIPLICATIONS_PER_BYTE_READ = 7
_COPIES_OF_WEIGHTS = 3  # while they are compiled and cached


@dataclass(frozen=True)
class LayerShape:
    """A dense 3×3 convolution of stride 1, by its shapes. Pairs are height first."""

    batch: int
    channels: int
    filters: int
    size: tuple[int, int]
    out_size: tuple[int, int]
    pads: tuple[int, int]  # before
    dilation: int

    @property
    def multiplications(self) -> int:
        return 9 * self.batch * self.channels * self.filters * math.prod(self.out_size)


def evaluation(points: Sequence[float], terms: int) -> np.ndarray:
    """A polynomial's values at the points, and at infinity, from its coefficients."""
    finite = np.vander(np.array(points, float), terms, increasing=True)
    return np.vstack([finite, np.eye(terms)[-1]])


def matrices(tile: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(A, G, B) such that y = A · ((G·w) ∘ (B·x)) along one axis."""
    a, g, b = (evaluation(_POINTS[: tile + 1], terms) for terms in (tile, 3, tile + 2))
    return a.T, g, np.linalg.inv(b).T


def _tiles(layer: LayerShape, tile: int, axis: int) -> tuple[np.ndarray, np.ndarray]:
    """Along one axis: the inputs [tiles, tile + 2] and the outputs [tiles, tile] of each tile."""
    step, count = layer.dilation, layer.out_size[axis]
    firsts = np.array([[i] for phase in range(step) for i in range(phase, count, tile * step)])
    places = firsts + np.arange(tile + 2) * step
    return places - layer.pads[axis], places[:, :tile]


def multiplications(layer: LayerShape, tile: int) -> int:
    cells = math.prod(_tiles(layer, tile, axis)[0].size for axis in (0, 1))
    return layer.batch * cells * layer.channels * layer.filters


def weight_bytes(layer: LayerShape, tile: int) -> int:
    return 4 * (tile + 2) ** 2 * layer.channels * layer.filters


def convolve(
    x: Value,
    weights: np.ndarray,
    bias: np.ndarray,
    activate: ActivationNodes,
    layer: LayerShape,
    tile: int,
) -> ov.Node:
    """The convolution, its bias and `activate`, on and to [batch, channels, height, width]."""
    a, g, b = matrices(tile)
    (ys, out_ys), (xs, out_xs) = (_tiles(layer, tile, axis) for axis in (0, 1))
    span = tile + 2

    pixels = reshaped(channels_last(x), -1, layer.channels)
    gathered = ops.gather(pixels, _cell_numbers(ys, xs, layer.batch, layer.size), 0)
    spectra = reshaped(_transform(b, gathered, layer.channels), layer.batch, len(ys), len(xs), -1)

    # One matrix product for each position in the tile, as a grouped 1×1 convolution.
    # MatMul is no faster, with the weights on either side.
    kernels = np.kron(g, g).astype(np.float32) @ weights.reshape(-1, 9).T
    kernels = kernels.reshape(span**2, layer.filters, layer.channels, 1, 1)
    products = ops.group_convolution(
        channels_first(spectra),
        ops.constant(kernels, shared_memory=True),
        [1, 1],
        [0, 0],
        [0, 0],
        [1, 1],
    )
    # Every output of a tile takes position (1, 1) with a factor of 1.
    biases = np.zeros((span, span, layer.filters), np.float32)
    biases[1, 1] = bias
    products = channels_last(ops.add(products, biases.reshape(1, -1, 1, 1)))

    outputs = reshaped(activate(_transform(a, products, layer.filters)), -1, layer.filters)
    cells = _cell_numbers(out_ys, out_xs, layer.batch, layer.out_size)
    order = np.argsort(cells)[: layer.batch * math.prod(layer.out_size)].astype(np.int32)
    return channels_first(reshaped(ops.gather(outputs, order, 0), layer.batch, *layer.out_size, -1))


def _cell_numbers(ys: np.ndarray, xs: np.ndarray, batch: int, size: tuple[int, int]) -> np.ndarray:
    """Row numbers of each tile's pixels. Outside the picture, one past the end: Gather gives 0."""
    y, x = ys[:, None, :, None], xs[None, :, None, :]
    inside = (y >= 0) & (y < size[0]) & (x >= 0) & (x < size[1])
    first = np.arange(batch).reshape(-1, 1, 1, 1, 1) * math.prod(size)
    numbers = np.where(inside, first + y * size[1] + x, batch * math.prod(size))
    return numbers.astype(np.int32).ravel()


def _transform(matrix: np.ndarray, x: Value, channels: int) -> ov.Node:
    """Apply a matrix along both axes of every tile. One pass over memory beats one an axis."""
    both = np.kron(matrix, matrix).astype(np.float32)
    return ops.matmul(both[None], reshaped(x, -1, both.shape[1], channels), False, False)


class Winograd:
    """A variant is a tile's side."""

    title = "convolution{s} as Winograd"
    is_exact = False

    def find(self, graph: ov.Model) -> list[ConvolutionBlock]:
        return [
            ConvolutionBlock([layer])
            for layer in layers_of(graph)
            if (layer.window.square or ())[:2] == (3, 1)
            and min(layer.channels, layer.filters) >= _LEAST_CHANNELS
        ]

    def variant_for(self, match: ConvolutionBlock) -> int | None:
        """The tile with the least arithmetic, counting the reading of its weights as some."""
        layer = _shapes(match)

        def cost(tile: int) -> float:
            reading = _MULTIPLICATIONS_PER_BYTE_READ * weight_bytes(layer, tile)
            return multiplications(layer, tile) + reading

        best, plain = min(TILES, key=cost), match.multiplications
        return best if plain >= _LEAST_MULTIPLICATIONS and cost(best) < _MOST_COST * plain else None

    def apply(self, match: ConvolutionBlock, variant: int, *inputs: Value) -> ov.Node:
        (layer,), (x,) = match.layers, inputs
        weights, bias = layer.convolution.weights, layer.convolution.bias
        return convolve(x, weights, bias, layer.activation.plain, _shapes(match), variant)

    def more_bytes(self, match: ConvolutionBlock, variant: int) -> int:
        weights = weight_bytes(layer := _shapes(match), variant)
        cells = multiplications(layer, variant) // layer.channels // layer.filters
        # Transformed tiles, before and after the products, pass through memory.
        return _COPIES_OF_WEIGHTS * weights + 4 * cells * (layer.channels + layer.filters)


def _shapes(match: ConvolutionBlock) -> LayerShape:
    batch, channels, height, width = match.inputs[0].shape
    _, filters, rows, columns = match.end.shape
    down, across, _ = match.layers[0].window
    pads = down.before, across.before
    return LayerShape(
        batch, channels, filters, (height, width), (rows, columns), pads, down.dilation
    )
