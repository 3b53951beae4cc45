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


def scores_behind(output: ov.Output, is_result: bool) -> Value:
    """`is_result`: the graph gives this output as it is."""
    scores = output
    while scores.get_node().get_type_name() in _FINISHING:
        scores = scores.get_node().input_value(0)
    while _size(scores) < FEWEST_SCORES and (earlier := _computed_inputs(scores)):
        scores = max(earlier, key=_size)
    if (scores is output and is_result) or not scores.get_element_type().is_real():
        return output
    # A copy, since the sign is of no account. Where a layer reads a tensor that is also a result,
    # the GPU plugin can have it read another request's.
    return ops.negative(_sampled(scores))


def _sampled(scores: ov.Output) -> Value:
    if not scores.partial_shape.is_static or len(scores.shape) != 4:
        return scores
    sides = list(scores.shape)[2:]
    steps = [-(-side // _MOST_SAMPLES) for side in sides]
    return ops.slice(scores, [0, 0], sides, steps, [2, 3])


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
