"""ONNX operators of any opset, restated in opset 10. As with lowerings, a signature is a schema."""

import functools
import math
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import helper, numpy_helper

from deploy.converter import compose
from deploy.converter.graph import Graph
from deploy.converter.ops import LOWERINGS, activation, arithmetic, constants, normalisation, shapes
from deploy.converter.ops.pooling import pad_axes
from deploy.converter.ops.reduction import reduce
from deploy.converter.ops.resize import resize_linear, resize_nearest, source_positions
from deploy.converter.registry import F, Lowering, Sizes, unsupported
from deploy.converter.tensor import END, Tensor
from deploy.overlaps import just_above

# These mean in every opset what they mean in 10.
UNCHANGED = frozenset({
    "Abs", "Acos", "Acosh", "And", "ArgMax", "ArgMin", "Asin", "Asinh", "Atan", "Atanh",
    "AveragePool", "Ceil", "Conv", "ConvTranspose", "Cos", "Cosh", "Elu", "Erf", "Exp", "Floor",
    "GlobalAveragePool", "GlobalMaxPool", "Greater", "HardSigmoid", "InstanceNormalization",
    "IsInf", "IsNaN", "LRN", "LeakyRelu", "Less", "Log", "MatMul", "MaxPool", "Neg",
    "Not", "Or", "Reciprocal", "Relu", "Selu", "Sigmoid", "Sign", "Sin",
    "Sinh", "Softplus", "Softsign", "SpaceToDepth", "Sqrt", "Tan", "Tanh", "ThresholdedRelu",
    "Transpose", "Xor",
})  # fmt: skip

_ADAPTERS: dict[str, dict[int, Lowering]] = defaultdict(dict)


def adapts(*ops: str, since: int = 1) -> Callable[[F], F]:
    def register(function: F) -> F:
        for op in ops:
            _ADAPTERS[op][since] = function
        return function

    return register


def adapter_for(op: str, opset: int) -> Lowering | None:
    versions = [since for since in _ADAPTERS.get(op, ()) if since <= opset]
    return _ADAPTERS[op][max(versions)] if versions else None


def supported_operators() -> list[str]:
    return sorted(UNCHANGED | set(_ADAPTERS))


# Where Paddle has the same operator, its lowering serves.
for _op, _name in {
    "Equal": "equal", "GreaterOrEqual": "greater_equal", "LessOrEqual": "less_equal",
    "HardSwish": "hardswish", "Mish": "mish", "Identity": "assign", "Tile": "tile",
    "Flatten": "flatten_to_matrix", "Where": "where", "Round": "round", "CumSum": "cumsum",
    "GatherElements": "take_along_axis", "GatherND": "gather_nd",
}.items():  # fmt: skip
    adapts(_op)(LOWERINGS[_name])
adapts("Range")(constants.arange)
adapts("Softmax", since=13)(activation.softmax)
adapts("LogSoftmax", since=13)(activation.log_softmax)


def _adapt_binary(op: str, name: str) -> None:
    @adapts(op)
    def binary(g: Graph, a: Tensor, b: Tensor, *, broadcast: int = 0, axis: int = -1) -> Tensor:
        return LOWERINGS[name](g, a, b, axis=axis).cast(a.dtype)


def _adapt_variadic(op: str, combine: Callable[[Tensor, Tensor], Tensor]) -> None:
    @adapts(op)
    def variadic(g: Graph, *xs: Tensor) -> Tensor:
        result = functools.reduce(combine, xs)
        return result / len(xs) if op == "Mean" else result


def _adapt_reduction(
    op: str, kind: str, before: Callable[[Tensor], Tensor], after: str | None = None
) -> None:
    @adapts(op)
    def reduction(
        g: Graph,
        x: Tensor,
        axes: list[int] | None = None,
        *,
        keepdims: bool = True,
        noop_with_empty_axes: bool = False,
    ) -> Tensor:
        y = before(x)
        y = y if noop_with_empty_axes and not axes else reduce(kind, y, axes, keepdims)
        return g.apply(after, [y])[0] if after else y


def _adapt_flattening(op: str) -> None:
    @adapts(op)
    def before_13(g: Graph, x: Tensor, *, axis: int = 1) -> Tensor:
        return g.apply(op, [x], {"axis": x.axis(axis)})[0]


for _op, _name in {
    "Add": "add", "Sub": "subtract", "Mul": "multiply", "Div": "divide", "Pow": "elementwise_pow"
}.items():  # fmt: skip
    _adapt_binary(_op, _name)
_adapt_variadic("Sum", Tensor.__add__)
_adapt_variadic("Mean", Tensor.__add__)
_adapt_variadic("Max", compose.maximum)
_adapt_variadic("Min", compose.minimum)
for _op in ("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceProd"):
    _adapt_reduction(_op, _op, lambda x: x)
_adapt_reduction("ReduceL1", "ReduceSum", lambda x: x.graph.Abs(x))
_adapt_reduction("ReduceL2", "ReduceSum", lambda x: x * x, "Sqrt")
_adapt_reduction("ReduceSumSquare", "ReduceSum", lambda x: x * x)
_adapt_flattening("Softmax")
_adapt_flattening("LogSoftmax")


@adapts("Constant")
def constant(
    g: Graph,
    *,
    value: Any = None,
    value_float: float | None = None,
    value_floats: list[float] | None = None,
    value_int: int | None = None,
    value_ints: list[int] | None = None,
) -> Tensor:
    if value is not None:
        return g.tensor(numpy_helper.to_array(value))
    if value_int is not None or value_ints is not None:
        return g.tensor(value_int if value_ints is None else value_ints, "int64")
    return g.tensor(value_float if value_floats is None else value_floats, "float32")


@adapts("ConstantOfShape")
def constant_of_shape(g: Graph, shape: Sizes, *, value: Any = None) -> Tensor:
    fill = g.tensor(0.0 if value is None else numpy_helper.to_array(value))
    return compose.expand(fill.reshape(), shape)


@adapts("Cast")
def cast(g: Graph, x: Tensor, *, to: int, saturate: int = 1) -> Tensor:
    dtype = helper.tensor_dtype_to_np_dtype(to)
    if dtype.kind not in "biuf" or dtype.name.startswith("float8"):
        raise unsupported(f"the type {dtype}")
    return x.cast(dtype)


@adapts("CastLike")
def cast_like(g: Graph, x: Tensor, like: Tensor, *, saturate: int = 1) -> Tensor:
    return x.cast(like.dtype)


@adapts("Shape")
def shape(g: Graph, x: Tensor, *, start: int = 0, end: int | None = None) -> Tensor:
    return g.Shape(x)[start:end]


@adapts("Size")
def size(g: Graph, x: Tensor) -> Tensor:
    return g.tensor(x.size, "int64")


@adapts("Reshape")
def reshape(g: Graph, x: Tensor, shape: Sizes, *, allowzero: bool = False) -> Tensor:
    if allowzero and 0 in shape:
        raise unsupported("a side of 0")
    return shapes.reshape(g, x, shape)


@adapts("Squeeze")
def squeeze(g: Graph, x: Tensor, axes: list[int] | None = None) -> Tensor:
    return x.squeeze(*axes) if axes else shapes.squeeze(g, x)


@adapts("Unsqueeze")
def unsqueeze(g: Graph, x: Tensor, axes: list[int]) -> Tensor:
    return x.unsqueeze(*axes)


@adapts("Expand")
def expand(g: Graph, x: Tensor, shape: Sizes) -> Tensor:
    return compose.expand(x, shape)


@adapts("Concat")
def concat(g: Graph, *xs: Tensor, axis: int = 1) -> Tensor:
    return shapes.concat(g, list(xs), axis)


@adapts("Split")
def split(
    g: Graph, x: Tensor, split: list[int] | None = None, *, axis: int = 0, num_outputs: int
) -> list[Tensor]:
    if not split:
        length = x.shape[axis] or 0
        part = math.ceil(length / num_outputs)
        split = [part] * (num_outputs - 1) + [length - part * (num_outputs - 1)]
    return x.split(split, axis)


@adapts("Slice")
def slice_(
    g: Graph,
    x: Tensor,
    starts: Sizes,
    ends: Sizes,
    axes: list[int] | None = None,
    steps: list[int] | None = None,
) -> Tensor:
    for i, axis in enumerate(axes or range(len(starts))):
        x = x.slice(axis, starts[i], ends[i], steps[i] if steps else 1)
    return x


@adapts("Gather")
def gather(g: Graph, x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return x.take(compose.wrapped(indices, x.length(axis).reshape().cast(indices.dtype)), axis)


@adapts("NonZero")
def nonzero(g: Graph, x: Tensor) -> Tensor:
    return g.NonZero(x, gives=(x.rank, None))


@adapts("NonMaxSuppression")
def non_max_suppression(
    g: Graph,
    boxes: Tensor,
    scores: Tensor,
    most: int = 0,
    overlap: float = 0.0,
    least: float = float(np.finfo(np.float32).min),
    *,
    center_point_box: int = 0,
) -> Tensor:
    limits = [min(most, END)], [just_above(overlap)], [least]
    return g.NonMaxSuppression(
        boxes, scores, *limits, center_point_box=center_point_box, gives=(None, 3)
    )


@adapts("TopK")
def top_k(
    g: Graph, x: Tensor, k: Sizes, *, axis: int = -1, largest: bool = True, sorted: bool = True
) -> tuple[Tensor, Tensor]:
    if x.dtype.kind == "u":
        raise unsupported(f"ranking {x.dtype}")
    return LOWERINGS["topk"](g, x, k, axis=axis, largest=largest)


@adapts("Clip")
def clip(
    g: Graph, x: Tensor, min: float | Tensor = -math.inf, max: float | Tensor = math.inf
) -> Tensor:
    return arithmetic.clip(g, x, min, max)


@adapts("Dropout")
def dropout(
    g: Graph, x: Tensor, ratio: Any = None, training_mode: int = 0
) -> tuple[Tensor, Tensor]:
    if training_mode:
        raise unsupported("training mode")
    return x, compose.expand(g.tensor(True), compose.sides_of(x))


@adapts("Mod")
def mod(g: Graph, a: Tensor, b: Tensor, *, fmod: int = 0) -> Tensor:
    if a.is_float and not fmod:
        raise unsupported("fmod=0 on floats")
    return g.Mod(a, b, fmod=fmod)


@adapts("QuantizeLinear")
def quantize_linear(
    g: Graph,
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    axis: int = 1,
    saturate: int = 1,
) -> Tensor:
    if scale.size > 1:
        raise unsupported("a scale for each channel")
    return g.QuantizeLinear(x, scale.reshape(), np.uint8(0) if zero is None else zero.reshape())


@adapts("DequantizeLinear")
def dequantize_linear(
    g: Graph, x: Tensor, scale: Tensor, zero: Tensor | None = None, *, axis: int = 1
) -> Tensor:
    zero = zero or g.tensor(np.zeros(scale.dims), x.dtype)
    if scale.size == 1:
        return g.DequantizeLinear(x, scale.reshape(), zero.reshape())
    channels = [-1] + [1] * (x.rank - 1 - x.axis(axis))
    return (x.cast("float32") - zero.cast("float32").reshape(*channels)) * scale.reshape(*channels)


@adapts("Scale")
def scale(g: Graph, x: Tensor, *, scale: float = 1.0) -> Tensor:
    return x * scale


@adapts("PRelu")
def prelu(g: Graph, x: Tensor, slope: Tensor) -> Tensor:
    # At full rank, since OpenVINO lays a slope of one axis along the channels.
    return g.PRelu(x, slope.unsqueeze(*range(x.rank - slope.rank)))


@adapts("Gelu")
def gelu(g: Graph, x: Tensor, *, approximate: str = "none") -> Tensor:
    return activation.gelu(g, x, approximate=approximate == "tanh")


@adapts("Gemm")
def gemm(
    g: Graph,
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: bool = False,
    transB: bool = False,
    broadcast: int = 0,
) -> Tensor:
    product = arithmetic.matmul(g, a, b, transpose_x=transA, transpose_y=transB, alpha=alpha)
    return product if c is None else product + c * beta


@adapts("BatchNormalization")
def batch_normalization(
    g: Graph,
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float = 1e-5,
    spatial: bool = True,
) -> Tensor:
    if not spatial:
        raise unsupported("spatial=0")
    return normalisation.batch_norm(g, x, mean, variance, scale, bias, epsilon=epsilon)


@adapts("LayerNormalization")
def layer_normalization(
    g: Graph,
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> tuple[Tensor, Tensor, Tensor]:
    y, mean, deviation = normalisation.standardise(x, range(x.axis(axis), x.rank), epsilon)
    return y * scale + (bias or 0), mean, 1 / deviation


@adapts("GroupNormalization", since=21)
def group_normalization(
    g: Graph,
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Tensor:
    return normalisation.group_norm(g, x, scale, bias, groups=num_groups, epsilon=epsilon)


@adapts("LpNormalization")
def lp_normalization(g: Graph, x: Tensor, *, axis: int = -1, p: int = 2) -> Tensor:
    # The least length keeps a zero vector zero.
    length = LOWERINGS["p_norm"](g, x, porder=p, axis=axis, keepdim=True)
    return x / g.Max(length, 2e-19)


@adapts("DepthToSpace")
def depth_to_space(g: Graph, x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    if mode == "CRD":
        return shapes.pixel_shuffle(g, x, upscale_factor=blocksize)
    return g.DepthToSpace(x, blocksize=blocksize)


@adapts("Pad")
def pad(
    g: Graph,
    x: Tensor,
    pads: list[int],
    value: float = 0.0,
    axes: list[int] | None = None,
    *,
    mode: str = "constant",
) -> Tensor:
    pairs, padded = [(0, 0)] * x.rank, axes or range(x.rank)
    for i, axis in enumerate(padded):
        pairs[axis] = pads[i], pads[i + len(padded)]
    return pad_axes(g, x, pairs, mode, value)


_ROUNDING: dict[str, Callable[[Any], Any]] = {
    "floor": np.floor,
    "ceil": np.ceil,
    "round_prefer_floor": lambda at: np.ceil(at - 0.5),
    "round_prefer_ceil": lambda at: np.floor(at + 0.5),
}
_CONVENTIONS = ("half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners")


@adapts("Upsample", "Resize")
def resize_before_11(g: Graph, x: Tensor, scales: list[float], *, mode: str = "nearest") -> Tensor:
    return resize(
        g, x, None, scales, mode=mode, coordinate_transformation_mode="asymmetric",
        nearest_mode="floor",
    )  # fmt: skip


@adapts("Resize", since=11)
def resize(
    g: Graph,
    x: Tensor,
    roi: Any = None,
    scales: list[float] | None = None,
    sizes: list[int] | None = None,
    *,
    mode: str = "nearest",
    coordinate_transformation_mode: str = "half_pixel",
    nearest_mode: str = "round_prefer_floor",
    keep_aspect_ratio_policy: str = "stretch",
    cubic_coeff_a: float = -0.75,
    axes: list[int] | None = None,
) -> Tensor:
    convention = coordinate_transformation_mode
    if mode not in ("nearest", "linear") or convention not in _CONVENTIONS:
        raise unsupported(f"{mode} resizing by {convention}")
    if keep_aspect_ratio_policy != "stretch" or x.rank != 4:
        raise unsupported(f"resizing rank {x.rank} by the policy {keep_aspect_ratio_policy}")
    target, factors = list(x.dims), [None] * 4
    for i, axis in enumerate(axes or range(4)):
        if sizes:
            target[axis] = sizes[i]
        elif scales:
            target[axis], factors[axis] = int(np.float32(x.dims[axis] * scales[i])), scales[i]  # type: ignore[call-overload]
    if target[:2] != list(x.dims[:2]):
        raise unsupported("resizing the batch or the channels")
    if mode == "linear":
        return resize_linear(x, target[2:], convention, factors[2:])
    along = (source_positions(x.dims[a], target[a], convention, factors[a]) for a in (2, 3))
    return resize_nearest(x, [_ROUNDING[nearest_mode](at) for at in along])
