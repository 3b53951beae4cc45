"""Seeded layers for each kernel, with their answers worked out plainly in float64."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pytest

from deploy.backend.graph.editing import channels_first, channels_last, model_of
from deploy.backend.kernels.library import kernel_of
from deploy.backend.openvino_api import ops
from deploy.backend.rewrites import resampling
from deploy.backend.rewrites.native import Direct
from deploy.backend.rewrites.native_winograd import TILES, NativeWinograd, Tiling
from deploy.backend.rewrites.normalising import Normalising
from deploy.backend.rewrites.resampling import FusedArgMax, Pooling, Resize
from deploy.backend.rewrites.separable import Separable
from deploy.backend.stages.graph import ArgMax, take_pixels
from deploy.card import Preprocess
from tests.kernels.calls import Call, settings_of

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
        size, stride, dilation = (np.broadcast_to(x, 2) for x in (size, stride, dilation))
        channels, reach = self.values.shape[1], (size - 1) * dilation + 1
        is_pointwise = max(*size, *stride) == 1
        before, after, padding = self._padding(reach, stride, 0 if is_pointwise else reach)
        shape = (filters, channels, *size) if filters else (channels, 1, 1, *size)
        weights = self.rng.normal(0, np.prod(shape[1:]) ** -0.5, shape).astype(np.float32)
        bias = self.rng.normal(size=(1, shape[0], 1, 1)).astype(np.float32)
        convolution = ops.convolution if filters else ops.group_convolution
        geometry = (x.tolist() for x in (stride, before, after, dilation))
        self.node = ops.add(convolution(self.node, weights, *geometry, padding), bias)

        windows = self._windows(before, after, reach, stride)[..., :: dilation[0], :: dilation[1]]
        rule = "ncyxij,fcij->nfyx" if filters else "ncyxij,cabij->ncyx"
        self.values = np.einsum(rule, windows, weights, optimize=True) + bias
        return self._activate()

    def pool(self, size, stride, is_max, counts_padding):
        before, after, padding = self._padding(size, stride, size - 1)
        geometry = before.tolist(), after.tolist(), size.tolist()
        if is_max:
            pooled = ops.max_pool(self.node, stride.tolist(), [1, 1], *geometry, auto_pad=padding)
        else:
            excludes = not counts_padding
            pooled = ops.avg_pool(self.node, stride.tolist(), *geometry, excludes, auto_pad=padding)
        windows = self._windows(before, after, size, stride, 0 if counts_padding else np.nan)
        self.node, self.values = (
            pooled.output(0),
            (np.nanmax if is_max else np.nanmean)(windows, (4, 5)),
        )
        return self

    def _padding(self, reach, stride, most):
        sides = np.array(self.values.shape[2:])
        if self.rng.random() < 0.2:
            both = np.maximum((-(-sides // stride) - 1) * stride + reach - sides, 0)
            return both // 2, both - both // 2, "SAME_UPPER"
        before, after = self.rng.integers(0, most + 1, (2, 2))
        return before, np.maximum(after, reach - before - sides), "EXPLICIT"

    def _windows(self, before, after, reach, stride, fill=0):
        pads = [(0, 0), (0, 0), *zip(before, after, strict=True)]
        padded = np.pad(self.values, pads, constant_values=fill)
        windows = np.lib.stride_tricks.sliding_window_view(padded, tuple(reach), (2, 3))
        return windows[:, :, :: stride[0], :: stride[1]]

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
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(resampling, "before_kernels", lambda graph: graph.get_ordered_ops())
            (match,) = rewrite.find(self.net.model())
        last = getattr(self.net.node, "node", self.net.node)
        assert last == match.end.get_node() or self.rewrite is Normalising
        node = rewrite.apply(match, self.variant, *match.inputs)
        while not kernel_of(node):
            node = node.input_value(0).get_node()
        return node

    def call(self, library):
        node, (x, *residual) = self.operator(library), self.net.inputs
        if issubclass(self.rewrite, Resize):
            inputs = [x, *(np.zeros(side, np.float32) for side in self.net.values.shape[2:])]
        else:
            inputs = [x, *(w.get_node().data.copy() for w in node.input_values()[1:2]), *residual]
        tolerance = 1e-4 if self.rewrite is NativeWinograd else 1e-5
        return Call(kernel_of(node), settings_of(node), inputs, self.net.values, tolerance)

    def run(self, library):
        return self.call(library).run(library)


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
    for size, stride in [(1, 1), (1, 2), (2, 2), (3, 1), (3, 2), (7, 3), ((1, 3), (2, 1))]:
        for rng, channels, filters, *sides in _sizes(np.append(size, stride)):
            net = Net(rng, channels, *sides).convolve(filters, size, stride)
            yield Case(net.perhaps_add_residual(), Direct, "direct")


def separable():
    usual = [(size, stride, 1) for size, stride in product((3, 5), (1, 2))]
    for seed, (window, expands) in enumerate(product([*usual, None], (True, False))):
        for rng, channels, filters, height, width in _sizes(seed):
            size, stride, dilation = window or rng.integers(1, [[8], [4], [4]], (3, 2))
            given = int(rng.choice(COUNTS)) if expands else channels
            net = Net(rng, given, height, width + 25 * int(rng.integers(3)))
            net = (net.convolve(channels) if expands else net).convolve(
                None, size, stride, dilation
            )
            net = net.convolve(filters) if rng.random() < 0.75 else net
            band = int(rng.integers(net.values[0, 0].size + 9)) + 1
            yield Case(net.perhaps_add_residual(), Separable, band)


def pooling():
    for seed, kind in enumerate([(True, False), (False, False), (False, True)]):
        for rng, channels, _, *sides in _sizes(seed):
            size, stride = rng.integers(1, [[6], [4]], (2, 2))
            yield Case(Net(rng, channels, *sides).pool(size, stride, *kind), Pooling, None)


PLACES = {
    "half_pixel": lambda old, new: (np.arange(new) + 0.5) * old / new - 0.5,
    "pytorch_half_pixel": lambda old, new: PLACES["half_pixel"](old, new) * (new > 1),
    "asymmetric": lambda old, new: np.arange(new) * old / new,
    "align_corners": lambda old, new: np.linspace(0, old - 1, new),
}


def _resized(net, rows, columns, convention):
    size = np.array([*net.values.shape[:2], rows, columns])
    net.node = ops.interpolate(
        net.node, size, "linear_onnx", "sizes", coordinate_transformation_mode=convention
    )
    for axis in (2, 3):
        at = PLACES[convention](old := net.values.shape[axis], size[axis])
        shares = np.array([np.interp(at, range(old), unit) for unit in np.eye(old)])
        net.values = (net.values.swapaxes(axis, 3) @ shares).swapaxes(axis, 3)
    return net


def resizing():
    for seed, convention in enumerate(PLACES):
        for rng, channels, _, *sides in _sizes(seed):
            net = _resized(Net(rng, channels, *sides), *rng.integers(1, 20, 2), convention)
            yield Case(net, Resize, None)
    for rng, channels, _, *sides in _sizes(9):
        net, factors = Net(rng, channels, *sides), rng.integers(1, 4, 2)
        rules = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        net.node = ops.interpolate(
            net.node, np.float32([1, 1, *factors]), "nearest", "scales", **rules
        )
        net.values = net.values.repeat(factors[0], 2).repeat(factors[1], 3)
        yield Case(net, Resize, None)


def labels():
    for seed, convention in enumerate(PLACES):
        for rng, rows, columns, *sides in _sizes(seed):
            classes = int(rng.choice([2, 2, 3, 19]))
            net = _resized(Net(rng, classes, *sides), rows, columns, convention)
            net.node = ArgMax(1, classes)([net.node.output(0)])[0]
            yield Case(net, FusedArgMax, None)


def normalising():
    for channels, takes_floats in product((1, 3), (False, True)):
        for rng, height, width, *_ in _sizes([channels, takes_floats]):
            net, (mean, std) = (
                Net(rng, channels, height % 25 + 1, width % 25 + 1),
                rng.uniform(1, 99, (2, channels)),
            )
            steps = Preprocess(mean=mean * (height % 2), std=std, resize_floats=takes_floats)
            net.node = ops.relu(old := ops.parameter(net.values.shape, np.float32))
            net.parameters = [take_pixels(old, steps)]
            levels = rng.integers(0, 256, net.inputs[0].shape)
            net.inputs = [levels.astype(np.float32 if takes_floats else np.uint8)]
            net.values = ((levels - np.array(steps.mean)) / std).transpose(0, 3, 1, 2)
            yield Case(net, Normalising, None)


KERNELS = [winograd, direct, separable, pooling, resizing, labels, normalising]
