"""Seeded layers for each kernel, with their answers worked out plainly in float64."""

from dataclasses import dataclass
from itertools import chain, product

import numpy as np
import pytest
from scipy.special import erf

from deploy.backend.graph.editing import channels_first, channels_last, model_of
from deploy.backend.graph.quantised import without_rounding
from deploy.backend.kernels.library import kernel_of
from deploy.backend.openvino_api import ops
from deploy.backend.rewrites import resampling
from deploy.backend.rewrites.attention import Attention
from deploy.backend.rewrites.integer_winograd import IntegerWinograd
from deploy.backend.rewrites.native import Direct, Perceptron
from deploy.backend.rewrites.native_winograd import TILES, NativeWinograd, Tiling
from deploy.backend.rewrites.normalising import Normalising
from deploy.backend.rewrites.resampling import FusedArgMax, Pooling, Resize
from deploy.backend.rewrites.separable import Separable
from deploy.backend.stages.graph import ArgMax, take_pixels
from deploy.card import Preprocess
from tests.kernels.calls import Call, settings_of

SLOPE = np.float32(0.123456789)
LEVELS = 64  # in each unit of a quantised value
ONE, HALF = np.float32(1), np.float32(0.5)


def gelu(x):
    return x * (1 + erf(x / 2**0.5)) / 2


def _one_plus_erf(x):
    return ops.add(ops.erf(ops.divide(x, np.float32(2**0.5))), ONE)


def _affine(x):
    return ops.add(ops.multiply(np.float32(-0.75), x), HALF)


# Each as OpenVINO's nodes and in NumPy.
ACTIVATIONS = [
    (lambda x: x, lambda x: x),
    (ops.relu, lambda x: np.maximum(x, 0)),
    (lambda x: ops.clamp(x, -0.5, 1.5), lambda x: x.clip(-0.5, 1.5)),
    (lambda x: ops.prelu(x, np.array([SLOPE])), lambda x: np.where(x > 0, x, x * SLOPE)),
    (lambda x: ops.clamp(x, -1, np.inf), lambda x: np.maximum(x, -1)),
    (ops.hswish, lambda x: x * (x + 3).clip(0, 6) / 6),
    (lambda x: ops.multiply(x, ops.sigmoid(x)), lambda x: x / (1 + np.exp(-x))),
    (lambda x: _affine(ops.relu(x)), lambda x: 0.5 - 0.75 * np.maximum(x, 0)),
    (lambda x: _affine(ops.hswish(x)), lambda x: 0.5 - 0.75 * x * (x + 3).clip(0, 6) / 6),
    (lambda x: ops.multiply(ops.multiply(x, _one_plus_erf(x)), HALF), gelu),
]
OTHER_GELUS = [
    lambda x: ops.gelu(x, "erf"),
    lambda x: ops.multiply(ops.multiply(HALF, x), _one_plus_erf(x)),
    lambda x: ops.multiply(x, ops.multiply(_one_plus_erf(x), HALF)),
]
# Every remainder by a vector, a panel and a chunk, at both widths, and a second panel and chunk.
COUNTS = [*range(1, 82), 127, 128, 129, 150]


class Net:
    """One network twice over: `node` in OpenVINO and `values` in NumPy, both channels first."""

    def __init__(self, rng, channels, height, width):
        self.rng, self.parameters, self.inputs = rng, [], []
        self.is_quantised, self.slack = False, 0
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
        given = weights
        if self.is_quantised and filters:
            given, weights = self._quantise(weights)
        convolution = ops.convolution if filters else ops.group_convolution
        geometry = (x.tolist() for x in (stride, before, after, dilation))
        self.node = ops.add(convolution(self.node, given, *geometry, padding), bias)

        windows = self._windows(before, after, reach, stride)[..., :: dilation[0], :: dilation[1]]
        rule = "ncyxij,fcij->nfyx" if filters else "ncyxij,cabij->ncyx"
        self.values = np.einsum(rule, windows, weights, optimize=True) + bias
        return self._activate()

    def quantised(self):
        """Its dense layers from here on, as `deploy quantize` writes them."""
        self.is_quantised, self.zero = True, int(self.rng.choice([0, 77, 128, 255]))
        levels = np.round(self.inputs[0] * LEVELS) + self.rng.uniform(
            -0.4, 0.4, self.inputs[0].shape
        )
        self.inputs[0][:] = levels / LEVELS
        self.values = self.inputs[0].transpose(0, 3, 1, 2).astype(np.float64)
        return self

    def _quantise(self, weights):
        limits = np.float32([-self.zero, 255 - self.zero] * 2) / np.float32(LEVELS)
        self.node = ops.fake_quantize(self.node, *limits, 256)
        scales = abs(weights).max((1, 2, 3), keepdims=True) / 64
        whole = np.round(weights / scales).astype(np.int8)
        # A value on the edge of two levels may go to either. Only a 1×1 layer meets such.
        is_on_edge = abs(self.values * LEVELS % 1 - 0.5) < 1e-3
        if is_on_edge.any():
            self.slack = 2 * np.einsum("ncyx,fcij->nfyx", is_on_edge, abs(weights)) / LEVELS
        self.values = np.round(self.values * LEVELS).clip(-self.zero, 255 - self.zero) / LEVELS
        return ops.multiply(ops.convert(whole, np.float32), scales), whole * scales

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

    def perhaps_concatenate(self):
        if order := int(self.rng.integers(-1, 2)):
            batch, _, *sides = self.values.shape
            node, values = self._input([batch, int(self.rng.choice(COUNTS)), *sides])
            self.node = ops.concat([self.node, node][::order], 1)
            self.values = np.concatenate([self.values, values][::order], 1)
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
            model = without_rounding(self.net.model())
            (match,) = rewrite.find(model)
        last = model.get_results()[0].input_value(0).get_node().input_value(0)
        assert last == match.end or self.rewrite is Normalising
        node = rewrite.apply(match, self.variant, *match.inputs)
        while not kernel_of(node):
            node = node.input_value(0).get_node()
        return node

    def call(self, library):
        node, (x, *residual) = self.operator(library), self.net.inputs
        if issubclass(self.rewrite, Resize):
            inputs = [
                x,
                *(np.zeros(side, np.float32) for side in self.net.values.shape[2:]),
                *residual,
            ]
        else:
            inputs = [x, *(w.get_node().data.copy() for w in node.input_values()[1:2]), *residual]
        tolerance = 1e-4 if self.rewrite is NativeWinograd else 1e-5
        return Call(
            kernel_of(node), settings_of(node), inputs, self.net.values, tolerance, self.net.slack
        )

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
    usual = [(3, 1, 1), (3, 2, 1), (5, 1, 1), (5, 2, 1), ((3, 7), 1, 1), ((2, 9), 1, 1)]
    for seed, (window, expands) in enumerate(
        [*product([*usual[:4], None], (True, False)), *((x, False) for x in usual[4:])]
    ):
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


def perceptron():
    for seed in range(3):
        for rng, channels, filters, *sides in _sizes(seed, least=16 if seed == 2 else 1):
            net, wide = (
                Net(rng, channels, *sides),
                max(channels, filters) + int(rng.integers(1, 20)),
            )
            net = (net.quantised() if seed == 2 else net).convolve(wide).convolve(filters)
            yield Case(net.perhaps_add_residual(), Perceptron, None)


def integers():
    for rng, channels, filters, *sides in chain(_sizes(0, least=16), _sizes(1, least=16)):
        channels += -channels % 4 + 128 * (channels % 16 == 1)
        net = Net(rng, channels, *sides).quantised()
        net.convolve(filters, 3, 1, int(rng.choice([1, 1, 2])))
        yield Case(net.perhaps_add_residual(), IntegerWinograd, int(rng.choice([1, 7, 64])))
    for size, stride in [(1, 1), (3, 2)]:
        for rng, channels, filters, *sides in _sizes([size, stride], least=16):
            net = Net(rng, channels + -channels % (4 if size > 1 else 1), *sides).quantised()
            yield Case(net.convolve(filters, size, stride).perhaps_add_residual(), Direct, None)
    for rng, channels, filters, *sides in _sizes(2, least=16):
        net = Net(rng, filters, *sides).quantised().convolve(channels).convolve(None, 3)
        yield Case(net.convolve(filters).perhaps_add_residual(), Separable, 96)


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
            yield Case(net.perhaps_concatenate(), Resize, None)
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


@dataclass
class ProductCase:
    inputs: list
    is_transposed: bool

    def operator(self, library):
        parameters = [ops.parameter(x.shape, np.float32) for x in self.inputs]
        model = model_of([ops.matmul(*parameters, False, self.is_transposed)], parameters)
        (match,) = (rewrite := Attention(library)).find(model)
        return rewrite.apply(match, None, *match.inputs)

    def call(self, library):
        node, (left, right) = self.operator(library), self.inputs
        values = left.astype(np.float64) @ (right.swapaxes(2, 3) if self.is_transposed else right)
        expected = values.transpose(0, 3, 1, 2)
        return Call(kernel_of(node), settings_of(node), self.inputs, expected, 1e-5, 0)


def attention():
    for seed, is_transposed in enumerate([False, True, True]):
        for rng, depth, columns, rows, _ in _sizes(seed):
            batch, rows = rng.integers(1, 4, 2), rows * (23 if seed == 2 else 1)  # several blocks
            shapes = (rows, depth), (depth, columns)[:: -1 if is_transposed else 1]
            inputs = [rng.standard_normal((*batch, *shape), np.float32) for shape in shapes]
            yield ProductCase(inputs, is_transposed)


KERNELS = [
    winograd,
    direct,
    separable,
    perceptron,
    integers,
    pooling,
    resizing,
    labels,
    normalising,
    attention,
]
