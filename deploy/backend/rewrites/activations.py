"""The activations that a rewritten convolution takes with it."""

from typing import Literal, NamedTuple

import numpy as np

from deploy.backend.graph.editing import constant_of, readers
from deploy.backend.openvino_api import Value, ops, ov

_HUGE = 1e38  # OpenVINO 2025.4 reads an infinite attribute back from the cache as 0


class Activation(NamedTuple):
    kind: Literal["none", "relu", "clamp", "leaky", "hard_swish", "swish"] = "none"
    low: float = 0
    high: float = 0
    slope: float = 0

    def plain(self, x: Value) -> Value:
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
        return x


def activation_after(output: ov.Output) -> tuple[Activation, ov.Output]:
    """The activation that alone reads an output, and its own output."""
    following = sorted(readers(output), key=lambda node: node.get_type_name())
    match [node.get_type_name() for node in following]:
        case ["Relu"]:
            found = Activation("relu")
        case ["HSwish"]:
            found = Activation("hard_swish")
        case ["Clamp"]:
            bounds = following[0].get_attributes()
            found = Activation("clamp", max(bounds["min"], -_HUGE), min(bounds["max"], _HUGE))
        case ["PRelu"] if (slope := _one_slope(following[0])) is not None:
            found = Activation("leaky", slope=slope)
        case ["Multiply", "Sigmoid"] if readers(following[1].output(0)) == following[:1]:
            found = Activation("swish")
        case _:
            return Activation(), output
    return found, following[0].output(0)


def _one_slope(prelu: ov.Node) -> float | None:
    slope = constant_of(prelu.input_value(1))
    is_leaky = slope is not None and slope.size == 1 and 0 <= slope.item() <= 1
    return slope.item() if slope is not None and is_leaky else None
