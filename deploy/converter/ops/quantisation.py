"""Quantisation-aware training and post-training quantisation, with their scales kept."""

from collections.abc import Callable
from typing import Any

import numpy as np

from deploy.converter.graph import compose
from deploy.converter.graph.builder import Graph, Tensor
from deploy.converter.ops.registry import lowers
from deploy.errors import unsupported

Conversion = Callable[[Tensor, Tensor, int, int], Tensor]


def _levels(bit_length: int) -> int:
    return 2 ** (bit_length - 1) - 1


def _per_channel(scale: Tensor, x: Tensor, axis: int) -> Tensor:
    is_single = set(scale.shape) <= {1}
    return scale.reshape() if is_single else scale.reshape(-1, *[1] * (x.rank - 1 - axis))


def _quantise(x: Tensor, scale: Tensor, bit_length: int, round_type: int) -> Tensor:
    """Whole numbers, as floats. Type 0 rounds ties to even and has one more negative level."""
    g, levels = x.graph, _levels(bit_length)
    scale = g.Max(scale, 1e-30)
    low, high = -levels - (round_type == 0), levels
    if x.value is not None:
        steps = np.clip(x.value * (levels / scale.constant), low, high)
        return g.tensor(np.rint(steps) if round_type == 0 else np.trunc(steps + np.sign(steps) / 2))
    if bit_length == 8 and scale.value is not None and scale.rank == 0:
        step = np.float32(scale.value / levels)
        if round_type != 0:
            x = g.Clip(x, min=float(-scale.value), max=float(scale.value))
        return g.QuantizeLinear(x, step, np.int8(0)).cast("float32")
    rounded = compose.round_half_even if round_type == 0 else compose.round_half_away
    return rounded(g.Clip(x * (levels / scale), min=float(low), max=float(high)))


def _dequantise(steps: Tensor, step: Tensor) -> Tensor:
    """Back to real values, in the forms that runtimes recognise as INT8."""
    g = steps.graph
    cast = steps.made_by("Cast")
    if cast and cast.inputs[0].made_by("QuantizeLinear") and step.rank == 0:
        return g.DequantizeLinear(cast.inputs[0], step, np.int8(0))
    if steps.value is not None and np.array_equal(steps.value, steps.value.astype(np.int8)):
        # Opset 10 has one scale a tensor, so the channels' scales follow as a product.
        return g.DequantizeLinear(steps.cast("int8"), np.float32(1), np.int8(0)) * step
    return steps.cast("float32") * step


def _round_trip(x: Tensor, scale: Tensor, bit_length: int, round_type: int) -> Tensor:
    return _dequantise(_quantise(x, scale, bit_length, round_type), scale / _levels(bit_length))


def _largest(x: Tensor, keeping: int | None) -> Tensor:
    axes = [axis for axis in range(x.rank) if axis != keeping]
    return x.graph.ReduceMax(x.graph.Abs(x), axes=axes, keepdims=0)


def _register(prefix: str, convert: Conversion, *stored: str) -> None:
    @lowers(*(f"fake_{prefix}_{kind}_abs_max" for kind in stored))
    def with_stored_scale(
        g: Graph,
        x: Tensor,
        scale: Tensor,
        accumulated: Any = None,
        state: Any = None,
        *,
        bit_length: int = 8,
        round_type: int = 1,
    ) -> tuple[Tensor, Tensor]:
        return convert(x, scale.reshape(), bit_length, round_type), scale

    @lowers(f"fake_{prefix}_abs_max")
    def with_own_scale(
        g: Graph, x: Tensor, *, bit_length: int = 8, round_type: int = 1
    ) -> tuple[Tensor, Tensor]:
        scale = _largest(x, None)
        return convert(x, scale, bit_length, round_type), scale.reshape(1)

    @lowers(f"fake_channel_wise_{prefix}_abs_max")
    def with_channel_scales(
        g: Graph, x: Tensor, *, bit_length: int = 8, round_type: int = 1, quant_axis: int = 0
    ) -> tuple[Tensor, Tensor]:
        scale = _largest(x, quant_axis)
        return convert(x, _per_channel(scale, x, quant_axis), bit_length, round_type), scale


_register("quantize", _quantise, "moving_average", "range")
_register("quantize_dequantize", _round_trip, "moving_average")


@lowers("fake_dequantize_max_abs")
def dequantize_max_abs(g: Graph, x: Tensor, scale: Tensor, *, max_range: float) -> Tensor:
    return _dequantise(x, scale.reshape() / max_range)


@lowers("fake_channel_wise_dequantize_max_abs")
def dequantize_channels(
    g: Graph,
    x: Tensor,
    scales: list[Tensor],
    *,
    quant_bits: list[int],
    quant_axis: int = 0,
    x_num_col_dims: int = 1,
) -> Tensor:
    """One scale restores a weight. Two restore a layer's output: its weight's and its input's."""
    axis = quant_axis if len(scales) == 1 and x_num_col_dims <= 1 else x_num_col_dims
    step = _per_channel(scales[0], x, axis) / _levels(quant_bits[0])
    if len(scales) == 2:
        step = step * scales[1].reshape() / _levels(quant_bits[1])
    return _dequantise(x, step)


def _register_linear(name: str, convert: Conversion) -> None:
    @lowers(name)
    def linear(
        g: Graph,
        x: Tensor,
        scale: Tensor,
        zero_point: Any = None,  # Paddle's kernels never read it
        accumulated: Any = None,
        state: Any = None,
        *,
        quant_axis: int = 0,
        bit_length: int = 8,
        round_type: int = 0,
        only_observer: bool = False,
        qmin: int | None = None,
        qmax: int | None = None,
    ) -> Tensor:
        if qmax not in (None, _levels(bit_length)):
            raise unsupported(f"the range {qmin} to {qmax} with {bit_length} bits")
        if only_observer:
            return x
        return convert(x, _per_channel(scale, x, quant_axis), bit_length, round_type)


_register_linear("quantize_linear", _quantise)
_register_linear(
    "dequantize_linear", lambda x, scale, bits, _: _dequantise(x, scale / _levels(bits))
)
