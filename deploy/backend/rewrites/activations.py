"""The activations that a rewritten convolution takes with it."""

import math
from typing import Literal, NamedTuple

import numpy as np

from deploy.backend.graph.editing import constant_of, readers
from deploy.backend.openvino_api import Value, ops, ov

_HUGE = 1e38  # OpenVINO 2025.4 reads an infinite attribute back from the cache as 0


class Activation(NamedTuple):
    kind: Literal["none", "relu", "clamp", "leaky", "hard_swish", "swish", "gelu"] = "none"
    low: float = 0
    high: float = 0
    slope: float = 0
    # After a ReLU or a hard-swish, as PaddleClas's learnable affine block has them.
    scale: float = 1
    shift: float = 0

    def plain(self, x: Value) -> Value:
        if (self.scale, self.shift) != (1, 0):
            bare = self._replace(scale=1, shift=0).plain(x)
            return ops.add(ops.multiply(bare, np.float32(self.scale)), np.float32(self.shift))
        match self.kind:
            case "relu":
                return ops.relu(x)
            case "clamp":
                return ops.clamp(x, self.low, self.high)
            case "leaky":
                return ops.prelu(x, np.array([self.slope], np.float32))
            case "hard_swish":
                return ops.hswish(x)
            case "swish":
                return ops.swish(x)
            case "gelu":
                return ops.gelu(x, "erf")
        return x


def activation_after(output: ov.Output) -> tuple[Activation, ov.Output]:
    """The activation that alone reads an output, and its own output."""
    following = sorted(readers(output), key=lambda node: node.get_type_name())
    match [node.get_type_name() for node in following]:
        case ["Relu"]:
            return _with_affine(Activation("relu"), following[0].output(0))
        case ["HSwish"]:
            return _with_affine(Activation("hard_swish"), following[0].output(0))
        case ["Gelu"] if following[0].get_attributes().get("approximation_mode", "ERF") == "ERF":
            found = Activation("gelu")
        case ["Divide" | "Multiply", "Multiply"] if end := _gelu_from(output):
            return Activation("gelu"), end
        case ["Clamp"]:
            bounds = following[0].get_attributes()
            found = Activation("clamp", max(bounds["min"], -_HUGE), min(bounds["max"], _HUGE))
        case ["PRelu"] if (slope := _one_slope(following[0])) is not None:
            found = Activation("leaky", slope=slope)
        case ["Swish"] if len(following[0].inputs()) == 1 or _number_in(following[0]) == 1:
            found = Activation("swish")
        case ["Multiply", "Sigmoid"] if readers(following[1].output(0)) == following[:1]:
            found = Activation("swish")
        case _:
            return Activation(), output
    return found, following[0].output(0)


def _with_affine(activation: Activation, output: ov.Output) -> tuple[Activation, ov.Output]:
    if scaled := _by_number(output, "Multiply"):
        activation, output = activation._replace(scale=scaled[0]), scaled[1]
    if shifted := _by_number(output, "Add"):
        activation, output = activation._replace(shift=shifted[0]), shifted[1]
    return activation, output


def _by_number(output: ov.Output, kind: str) -> tuple[float, ov.Output] | None:
    """If its only reader is of that kind, and has one number beside it: that, and the result."""
    following = readers(output)
    number = _number_in(following[0]) if [x.get_type_name() for x in following] == [kind] else None
    return None if number is None else (number, following[0].output(0))


def _number_in(node: ov.Node) -> float | None:
    constants = (constant_of(x) for x in node.input_values())
    numbers = (x.item() for x in constants if x is not None and x.size == 1 and x.ndim <= 4)
    return next((number for number in numbers if abs(number) < _HUGE), None)


def _gelu_from(x: ov.Output) -> ov.Output | None:
    """x · (1 + erf(x / √2)) · 0.5, with those three factors in any order."""
    for scaling, other in (readers(x), readers(x)[::-1]):
        divides = scaling.get_type_name() == "Divide" and scaling.input_value(0) == x
        wanted = math.sqrt(2) if divides else math.sqrt(0.5)
        if not math.isclose(_number_in(scaling) or 0, wanted, rel_tol=1e-6):
            continue
        following = readers(scaling.output(0))
        is_erf = [node.get_type_name() for node in following] == ["Erf"]
        raised = _by_number(following[0].output(0), "Add") if is_erf else None
        if not raised or raised[0] != 1:
            return None
        # Each of the two products takes one of the factors that are left.
        factors, end = [x, 0.5], raised[1]
        if _number_in(other) == 0.5 and len(readers(other.output(0))) == 1:
            factors = [other.output(0)]
        while factors:
            if [node.get_type_name() for node in readers(end)] != ["Multiply"]:
                return None
            (product,) = readers(end)
            given = (_number_in(product), *product.input_values())
            left = [f for f in factors if not any(type(g) is type(f) and g == f for g in given)]
            if len(left) == len(factors):
                return None
            factors, end = left, product.output(0)
        return end
    return None


def _one_slope(prelu: ov.Node) -> float | None:
    slope = constant_of(prelu.input_value(1))
    is_leaky = slope is not None and slope.size == 1 and 0 <= slope.item() <= 1
    return slope.item() if slope is not None and is_leaky else None
