"""Let a network show its raw scores, in which a fault cannot hide as it can in a decision."""

import math

from deploy.backend.openvino_api import Value, ops, ov

# What may stand between the last layer and an output. Most of a sigmoid's or a softmax's values
# are 0 or 1 on any picture, whatever was computed.
_FINISHING = {
    "Clamp", "Convert", "HardSigmoid", "Identity", "Interpolate", "LogSoftmax", "Reshape",
    "Sigmoid", "Softmax", "Squeeze", "Tanh", "TopK", "Transpose", "Unsqueeze",
}  # fmt: skip
FEWEST_SCORES = 16  # with fewer, one unlucky rounding would pass for a fault
_MOST_SAMPLES = 32  # along each side of a map


def scores_behind(output: ov.Output) -> Value:
    while output.get_node().get_type_name() in _FINISHING:
        output = output.get_node().input_value(0)
    while _size(output) < FEWEST_SCORES and (earlier := _computed_inputs(output)):
        output = max(earlier, key=_size)
    if not output.partial_shape.is_static or len(output.shape) != 4:
        return output
    sides = list(output.shape)[2:]
    steps = [-(-side // _MOST_SAMPLES) for side in sides]
    return output if steps == [1, 1] else ops.slice(output, [0, 0], sides, steps, [2, 3])


def _size(output: ov.Output) -> float:
    return math.prod(output.shape) if output.partial_shape.is_static else math.inf


def _computed_inputs(output: ov.Output) -> list[ov.Output]:
    """Not the weights, nor what is made of them alone."""
    return [x for x in output.get_node().input_values() if _depends_on_input(x.get_node())]


def _depends_on_input(node: ov.Node) -> bool:
    pending, seen = [node], set()
    while pending:
        if (node := pending.pop()).get_type_name() == "Parameter":
            return True
        if node.get_name() not in seen:
            seen.add(node.get_name())
            pending += [x.get_node() for x in node.input_values()]
    return False
