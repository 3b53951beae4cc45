"""Activations."""

import math
from typing import Any

from deploy.converter.graph import compose
from deploy.converter.graph.builder import END, Graph, Tensor
from deploy.converter.ops.registry import lowers
from deploy.converter.ops.shapes import split
from deploy.errors import ModelError

_IN_TRAINING = "it is in training mode. Call eval() on the model before exporting it."


@lowers("relu6")
def relu6(g: Graph, x: Tensor, *, threshold: float = 6.0) -> Tensor:
    return g.Clip(x, min=0.0, max=threshold)


@lowers("hardtanh")
def hardtanh(g: Graph, x: Tensor, *, t_min: float = 0.0, t_max: float = 24.0) -> Tensor:
    return g.Clip(x, min=t_min, max=t_max)


@lowers("leaky_relu")
def leaky_relu(g: Graph, x: Tensor, *, negative_slope: float = 0.02) -> Tensor:
    return g.LeakyRelu(x, alpha=negative_slope)


@lowers("prelu")
def prelu(
    g: Graph, x: Tensor, alpha: Tensor, *, mode: str = "all", data_format: str = "NCHW"
) -> Tensor:
    if mode == "element":
        return leaky(x, alpha.reshape(*compose.sides_of(x)[1:]))
    trailing = x.rank - 2 if mode == "channel" and data_format.startswith("NC") else 0
    return leaky(x, alpha.reshape(-1, *[1] * trailing))


def leaky(x: Tensor, slope: Tensor) -> Tensor:
    # At full rank, since OpenVINO lays a slope of one axis along the channels.
    return x.graph.PRelu(x, slope.unsqueeze(*range(x.rank - slope.rank)))


@lowers("elu")
def elu(g: Graph, x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return g.Elu(x, alpha=alpha)


@lowers("celu")
def celu(g: Graph, x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return g.Where(x < 0, (g.Exp(x / alpha) - 1) * alpha, x)


@lowers("selu")
def selu(g: Graph, x: Tensor, *, scale: float, alpha: float) -> Tensor:
    return g.Elu(x, alpha=alpha) * scale


@lowers("rrelu")
def rrelu(g: Graph, x: Tensor, *, lower: float, upper: float, is_test: bool = True) -> Tensor:
    if not is_test:
        raise ModelError(_IN_TRAINING)
    return g.LeakyRelu(x, alpha=(lower + upper) / 2)


@lowers("thresholded_relu")
def thresholded_relu(g: Graph, x: Tensor, *, threshold: float = 1.0, value: float = 0.0) -> Tensor:
    return g.Where(x > threshold, x, value)


@lowers("hardshrink")
def hardshrink(g: Graph, x: Tensor, *, threshold: float = 0.5) -> Tensor:
    return g.Where(g.Abs(x) < threshold, 0.0, x)


@lowers("softshrink")
def softshrink(g: Graph, x: Tensor, *, threshold: float = 0.5) -> Tensor:
    return x - g.Clip(x, min=-threshold, max=threshold)


@lowers("tanh_shrink")
def tanh_shrink(g: Graph, x: Tensor) -> Tensor:
    return x - g.Tanh(x)


@lowers("stanh")
def stanh(g: Graph, x: Tensor, *, scale_a: float, scale_b: float) -> Tensor:
    return g.Tanh(x * scale_a) * scale_b


@lowers("softsign")
def softsign(g: Graph, x: Tensor) -> Tensor:
    return x / (g.Abs(x) + 1)


@lowers("logsigmoid")
def logsigmoid(g: Graph, x: Tensor) -> Tensor:
    return -g.Softplus(-x)


@lowers("maxout")
def maxout(g: Graph, x: Tensor, *, groups: int, axis: int = 1) -> Tensor:
    return g.Max(*(x.slice(axis, first, END, groups) for first in range(groups)))


@lowers("swiglu")
def swiglu(g: Graph, x: Tensor, y: Tensor | None = None) -> Tensor:
    gate, value = (x, y) if y else split(g, x, None, -1, num=2)
    return swish(g, gate) * value


@lowers("hardsigmoid")
def hardsigmoid(g: Graph, x: Tensor, *, slope: float = 0.2, offset: float = 0.5) -> Tensor:
    return g.HardSigmoid(x, alpha=slope, beta=offset)


@lowers("hardswish")
def hardswish(
    g: Graph, x: Tensor, *, threshold: float = 6.0, scale: float = 6.0, offset: float = 3.0
) -> Tensor:
    return x * g.HardSigmoid(x, alpha=1 / threshold, beta=offset / threshold) * (threshold / scale)


@lowers("swish", "silu")
def swish(g: Graph, x: Tensor, *, beta: float = 1.0) -> Tensor:
    return x * g.Sigmoid(x * beta)


@lowers("softplus")
def softplus(g: Graph, x: Tensor, *, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    smooth = g.Softplus(x * beta) / beta
    # From 20 up, softplus is its argument in float32 anyway.
    return smooth if threshold >= 20 else g.Where(x * beta > threshold, x, smooth)


@lowers("mish")
def mish(g: Graph, x: Tensor, *, threshold: float = 20.0) -> Tensor:
    return x * g.Tanh(softplus(g, x, threshold=threshold))


@lowers("gelu")
def gelu(g: Graph, x: Tensor, *, approximate: bool = False) -> Tensor:
    if approximate:
        return x * (g.Tanh((x + g.Pow(x, 3) * 0.044715) * math.sqrt(2 / math.pi)) + 1) * 0.5
    return x * (g.Erf(x / math.sqrt(2)) + 1) * 0.5


def _along(op: str, x: Tensor, axis: int) -> Tensor:
    # Opset 10 flattens from the axis on, so the axis must come last.
    return x.graph.apply(op, [x.move(axis, -1)], {"axis": x.rank - 1})[0].move(-1, axis)


@lowers("softmax")
def softmax(g: Graph, x: Tensor, *, axis: int = -1, data_format: str = "") -> Tensor:
    y = _along("Softmax", x, axis)
    g.stands_for("softmax", [x], y, axis=x.axis(axis))
    return y


@lowers("log_softmax")
def log_softmax(g: Graph, x: Tensor, *, axis: int = -1) -> Tensor:
    return _along("LogSoftmax", x, axis)


@lowers("dropout")
def dropout(
    g: Graph,
    x: Tensor,
    seed_tensor: Any = None,
    p: float = 0.5,
    *,
    mode: str = "downgrade_in_infer",
    is_test: bool = True,
) -> Tensor:
    if not is_test and p:
        raise ModelError(_IN_TRAINING)
    return x if mode == "upscale_in_train" else x * (1 - p)
