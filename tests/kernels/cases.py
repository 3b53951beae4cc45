"""Seeded layers for each kernel, with their answers worked out plainly in float64.

Run as a program, it puts them all through the library that it is given: cases.py NAME LIBRARY.
"""

import sys
from dataclasses import dataclass
from itertools import product

import numpy as np

from deploy.backend.graph.editing import channels_first, channels_last, model_of
from deploy.backend.kernels.build import INSTRUCTION_SETS
from deploy.backend.kernels.library import Library
from deploy.backend.openvino_api import NodeFactory, ops, ov
from deploy.backend.rewrites.argmax import FusedArgMax
from deploy.backend.rewrites.native import Direct
from deploy.backend.rewrites.native_winograd import TILES, NativeWinograd, Tiling
from deploy.backend.rewrites.separable import Separable
from deploy.backend.stages.graph import ArgMax

SLOPE = np.float32(0.123456789)
# Each as OpenVINO's nodes and in NumPy.
ACTIVATIONS = [
    (lambda x: x, lambda x: x),
    (ops.relu, lambda x: np.maximum(x, 0)),
    (lambda x: ops.clamp(x, -0.5, 1.5), lambda x: x.clip(-0.5, 1.5)),
    (lambda x: ops.prelu(x, np.array([SLOPE])), lambda x: np.where(x > 0, x, x * SLOPE)),
    (lambda x: ops.clamp(x, -1, np.inf), lambda x: np.maximum(x, -1)),
    (ops.hswish, lambda x: x * (x + 3).clip(0, 6) / 6),
    (lambda x: ops.multiply(x, ops.sigmoid(x)), lambda x: x / (1 + np.exp(-x))),
]
# Every remainder by a vector, a panel and a chunk, at both widths, and a second panel and chunk.
COUNTS = [*range(1, 82), 127, 128, 129, 150]


class Net:
    """One network twice over: `node` in OpenVINO and `values` in NumPy, both channels first."""

    def __init__(self, rng, channels, height, width):
        self.rng, self.parameters, self.inputs = rng, [], []
        self.node, self.values = self._input([int(rng.integers(1, 4)), channels, height, width])

    def _input(self, shape):
        values = self.rng.normal(size=shape).astype(np.float32)
        self.inputs.append(np.ascontiguousarray(values.transpose(0, 2, 3, 1)))
        self.parameters.append(ops.parameter(self.inputs[-1].shape, np.float32))
        return channels_first(self.parameters[-1]), values.astype(np.float64)

    def convolve(self, filters, size=1, stride=1, dilation=1):
        """Depthwise if `filters` is None. The padding is uneven, and may pass the window."""
        channels, reach = self.values.shape[1], (size - 1) * dilation + 1
        before, after = self.rng.integers(0, reach + 1, (2, 2)) * (size > 1 or stride > 1)
        after = np.maximum(after, reach - before - self.values.shape[2:])
        shape = (filters, channels, size, size) if filters else (channels, 1, 1, size, size)
        weights = self.rng.normal(0, np.prod(shape[1:]) ** -0.5, shape).astype(np.float32)
        bias = self.rng.normal(size=(1, shape[0], 1, 1)).astype(np.float32)
        convolution = ops.convolution if filters else ops.group_convolution
        geometry = [stride] * 2, before.tolist(), after.tolist(), [dilation] * 2
        self.node = ops.add(convolution(self.node, weights, *geometry), bias)

        padded = np.pad(self.values, [(0, 0), (0, 0), *zip(before, after, strict=True)])
        windows = np.lib.stride_tricks.sliding_window_view(padded, (reach, reach), (2, 3))
        windows = windows[:, :, ::stride, ::stride, ::dilation, ::dilation]
        rule = "ncyxij,fcij->nfyx" if filters else "ncyxij,cabij->ncyx"
        self.values = np.einsum(rule, windows, weights, optimize=True) + bias
        return self._activate()

    def _activate(self):
        in_openvino, in_numpy = ACTIVATIONS[self.rng.integers(len(ACTIVATIONS))]
        self.node, self.values = in_openvino(self.node), in_numpy(self.values)
        return self

    def perhaps_add_residual(self):
        if self.rng.random() < 0.5:
            node, values = self._input(self.values.shape)
            self.node, self.values = ops.add(self.node, node), self.values + values
            self._activate()
        return self

    def model(self):
        return model_of([channels_last(self.node)], self.parameters)


@dataclass
class Case:
    net: Net
    rewrite: type
    variant: object

    def operator(self, library):
        """The one node that does all of the case."""
        rewrite = self.rewrite(library)
        (match,) = rewrite.find(self.net.model())
        assert match.end.get_node() == getattr(self.net.node, "node", self.net.node)
        node = rewrite.apply(match, self.variant, *match.inputs)
        while not node.get_type_name().startswith("Deploy"):
            node = node.input_value(0).get_node()
        return node

    def run(self, library):
        """On buffers of just their size, where a sanitizer sees any step outside."""
        node, (x, *residual) = self.operator(library), self.net.inputs
        weights = node.input_value(1).get_node().data.copy()
        found = np.full(list(node.shape), np.nan, np.float32)
        tensors = [ov.Tensor(each, shared_memory=True) for each in (found, x, weights, *residual)]
        assert node.evaluate(tensors[:1], tensors[1:])
        return found.transpose(0, 3, 1, 2)

    def check(self, library):
        found, expected = self.run(library), self.net.values
        if self.rewrite is FusedArgMax:  # of scores that tie but for rounding, either may win
            assert found.min() >= 0
            found = np.take_along_axis(expected, found.astype(int), 1)
            expected = expected.max(1, keepdims=True)
        tolerance = 1e-4 if self.rewrite is NativeWinograd else 1e-5
        np.testing.assert_allclose(found, expected, 0, tolerance * max(1, abs(expected).max()))


def _sizes(seed, least=1):
    """Every count as channels and as filters, and every side up to 25 along both axes."""
    rng = np.random.default_rng(seed)
    counts = [x for x in COUNTS if x >= least]
    sides = (rng.permutation(len(counts)) % 25 + 1 for _ in range(2))
    for each in zip(counts, rng.permutation(counts), *sides, strict=True):
        yield rng, *map(int, each)


def winograd():
    for tile, stride, is_prepared in product(TILES, (1, 2), (True, False)):
        for rng, channels, filters, *sides in _sizes([tile, stride, is_prepared], least=8):
            dilation = int(rng.choice([1, 1, 2, 3])) if stride == 1 else 1
            net = Net(rng, channels, *sides).convolve(filters, 3, stride, dilation)
            variant = Tiling(tile, int(rng.choice([1, 7, 24, 1000])), is_prepared)
            yield Case(net.perhaps_add_residual(), NativeWinograd, variant)


def direct():
    for size, stride in [(1, 1), (1, 2), (2, 2), (3, 1), (3, 2), (7, 3)]:
        for rng, channels, filters, *sides in _sizes([size, stride]):
            net = Net(rng, channels, *sides).convolve(filters, size, stride)
            yield Case(net.perhaps_add_residual(), Direct, "direct")


def separable():
    for size, stride, expands in product((3, 5), (1, 2), (True, False)):
        for rng, channels, filters, height, width in _sizes([size, stride, expands]):
            given = int(rng.choice(COUNTS)) if expands else channels
            net = Net(rng, given, height, width + 25 * int(rng.integers(3)))
            net = (net.convolve(channels) if expands else net).convolve(None, size, stride)
            net = net.convolve(filters) if rng.random() < 0.75 else net
            band = int(rng.integers(net.values.shape[2])) + 1
            yield Case(net.perhaps_add_residual(), Separable, band)


def labels():
    places = {
        "half_pixel": lambda old, new: (np.arange(new) + 0.5) * old / new - 0.5,
        "asymmetric": lambda old, new: np.arange(new) * old / new,
        "align_corners": lambda old, new: np.linspace(0, old - 1, new),
    }
    for seed, convention in enumerate(places):
        for rng, rows, columns, *sides in _sizes(seed, least=2):
            net = Net(rng, classes := int(rng.choice([2, 2, 3, 19])), *sides)
            size = np.array([*net.values.shape[:2], rows, columns])
            scores = ops.interpolate(
                net.node, size, "linear_onnx", "sizes", coordinate_transformation_mode=convention
            )
            net.node = ArgMax(1, classes)([scores.output(0)])[0].input_value(0)
            for axis, old in zip((2, 3), sides, strict=True):
                at = places[convention](old, size[axis])
                shares = np.array([np.interp(at, range(old), unit) for unit in np.eye(old)])
                net.values = (net.values.swapaxes(axis, 3) @ shares).swapaxes(axis, 3)
            yield Case(net, FusedArgMax, "fused")


KERNELS = [winograd, direct, separable, labels]

if __name__ == "__main__":
    (factory := NodeFactory()).add_extension(sys.argv[2])
    (instructions,) = (each for each in INSTRUCTION_SETS if each.name == sys.argv[1])
    checked = [case.check(Library(instructions, factory)) for each in KERNELS for case in each()]
    print(len(checked))
