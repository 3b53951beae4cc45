"""The fake-quantisation family."""

from itertools import product

import numpy as np
import paddle

from tests.converter.cases.table import case


@case("pdmodel")
def fake_quantisation(b):
    halves = np.array([-130, -127.6, -2.5, -1.5, -0.5, 0.5, 1.5, 2.5, 126.5, 130])
    for bits, rounding in product((8, 4), (0, 1)):
        # At 8 bits the file holds QuantizeLinear, and each runtime breaks exact ties its own way.
        ties = b.input(halves + (0.001 if bits == 8 else 0))
        settings = {"bit_length": bits, "round_type": rounding}
        computed, stored = b.normal(3, 4, 2, 2), b.weights(3, 4, 2, 2)
        for kind, x in product(("quantize", "quantize_dequantize"), (computed, stored)):
            yield b.op(f"fake_{kind}_abs_max", "Out OutScale", X=x, **settings)
            # In inference, one of the two kinds reads the scales that training left in its output.
            axis = b.between(0, 1)
            scales = x.abs().max([1 - axis, 2, 3])
            yield b.op(
                f"fake_channel_wise_{kind}_abs_max", into={"OutScale": scales}, X=x,
                quant_axis=axis, **settings,
            )  # fmt: skip
        for kind, (x, scale) in product(
            ("quantize_moving_average", "quantize_dequantize_moving_average", "quantize_range"),
            [(computed, 1.7), (ties, 2 ** (bits - 1) - 1)],
        ):
            yield b.op(
                f"fake_{kind}_abs_max", "Out OutScale", X=x, InScale=b.constant([scale]),
                is_test=True, **settings,
            )[0]  # fmt: skip
    yield b.op("moving_average_abs_max_scale", "Out OutScale", X=computed, is_test=True)[0]


@case("pdmodel")
def fake_dequantisation(b):
    steps, scale = b.rng.integers(-127, 128, (3, 4, 2, 2)), b.constant([1.7])
    for x in (b.input(steps), b.constant(steps)):
        yield b.op("fake_dequantize_max_abs", X=x, Scale=scale, max_range=127.0)
        for axis, scales in [(0, [b.weights(3)]), (1, [b.weights(4)]), (0, [b.weights(4), scale])]:
            yield b.op(
                "fake_channel_wise_dequantize_max_abs", X=x, Scales=scales,
                quant_bits=[8] * len(scales), quant_axis=axis,
            )  # fmt: skip


@case()
def linear_quantisation(b):
    def run(name, x, scale, axis, bits, rounding, observes=False):
        zero, most = b.constant(np.zeros(scale.shape)), 2 ** (bits - 1) - 1
        if not b.is_json:
            return b.op(
                name, "Y", X=x, Scale=scale, ZeroPoint=zero, quant_axis=axis, bit_length=bits,
                round_type=rounding, only_observer=observes, qmin=-most - 1, qmax=most,
                is_test=True,
            )  # fmt: skip
        history = b.input([1.0]), b.input([1.0])
        settings = axis, bits, -most - 1, most, rounding, True, observes
        return getattr(paddle._C_ops, name)(x, scale, zero, *history, *settings)[0]

    for bits, rounding, axis in product((8, 6), (0, 1), (-1, 0, 1)):
        scale = b.constant(b.rng.uniform(1, 2, (3, 4, 1)[axis]))
        for x in (b.normal(3, 4, 2, 2), b.weights(3, 4, 2, 2)):
            steps = run("quantize_linear", x, scale, axis, bits, rounding)
            yield steps
            # In a JSON program, Paddle 3.3 runs dequantize_linear with quantize_linear's kernel.
            if not b.is_json:
                yield run("dequantize_linear", steps, scale, axis, bits, rounding)
    yield run("quantize_linear", b.normal(5), b.constant([1.0]), -1, 8, 0, observes=True)


@case("json")
def fake_quantisation_in_paddle_3(b):
    x, scale, api = b.normal(3, 4, 2, 2), b.constant([1.7]), paddle._C_ops
    yield api.fake_quantize_dequantize_abs_max(x, 8, 1), api.fake_quantize_abs_max(x, 8, 1)
    yield api.fake_channel_wise_quantize_dequantize_abs_max(x, 8, 1, 1)
    stored = x, scale, scale + 0, scale + 0, 0.9, 8, True, 1
    yield api.fake_quantize_dequantize_moving_average_abs_max(*stored)[0]
    yield api.fake_quantize_moving_average_abs_max(*stored)[0]
    yield api.fake_quantize_range_abs_max(x, scale, b.constant([0], "int64"), 100, 8, True, 1)[0]
    yield api.fake_dequantize_max_abs(x, scale, 127.0)
    yield api.fake_channel_wise_dequantize_max_abs(x, [b.weights(3)], [8], 0, 1)
