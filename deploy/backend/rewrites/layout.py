"""Keep tensors channels last between rewritten layers.

OpenVINO's convolutions take a Transpose for free, but only as its one reader. Before anything else,
it is a copy, and a slow one.
"""

from deploy.backend.graph.editing import (
    channels_first,
    channels_last,
    held_channels_last,
    substitute,
)
from deploy.backend.openvino_api import NodeFactory, ops, ov

_TO_LAST, _TO_FIRST = [0, 2, 3, 1], [0, 3, 1, 2]
_ELEMENTWISE = {
    "Add", "Clamp", "Divide", "HSwish", "Maximum", "Minimum", "Multiply", "Relu", "Sigmoid",
    "Subtract",
}  # fmt: skip
_REDUCTIONS = {"ReduceMean": ops.reduce_mean, "ReduceMax": ops.reduce_max}
# These take on the layout of what they read.
_FOLLOWING = {"AvgPool", "Concat", "Interpolate", "MaxPool"}


def keep_channels_last(graph: ov.Model) -> None:
    """Move each Transpose on past the nodes that work either way, until it meets its inverse."""
    for node in graph.get_ordered_ops():
        if not any(map(_is_turned, node.input_values())):
            continue
        if _order(node) == _TO_LAST:
            substitute(node.output(0), _turned_back(node.input_value(0)))
        elif same := _channels_last_form(node):
            substitute(node.output(0), channels_first(same).output(0))
    for node in graph.get_ordered_ops():
        if node.get_type_name() in _FOLLOWING:
            for x in dict.fromkeys(filter(_is_turned, node.input_values())):
                _hold(x)
    graph.validate_nodes_and_infer_types()


def _channels_last_form(node: ov.Node) -> ov.Node | None:
    kind, inputs, attrs = node.get_type_name(), node.input_values(), node.get_attributes
    if kind in _REDUCTIONS and attrs()["keep_dims"] and (axes := _values(inputs[1])):
        return _REDUCTIONS[kind](_turned_back(inputs[0]), [_TO_FIRST[x] for x in axes], True)
    if not all(map(_turns_for_free, inputs)):
        return None
    if kind == "Concat":
        return ops.concat([*map(_turned_back, inputs)], _TO_FIRST[attrs()["axis"]])
    if kind in _ELEMENTWISE:
        return NodeFactory().create(kind, [*map(_turned_back, inputs)], attrs())
    return None


def _hold(x: ov.Output) -> None:
    if x.partial_shape.is_static and x.element_type == ov.Type.f32:
        followers, held = x.get_target_inputs(), held_channels_last(x).output(0)
        for follower in followers:
            follower.replace_source_output(held)


def _is_turned(x: ov.Output) -> bool:
    return _order(x.get_node()) == _TO_FIRST


def _turns_for_free(x: ov.Output) -> bool:
    """A number, one channel or one pixel lies the same either way."""
    match list(x.shape) if x.partial_shape.is_static else None:
        case [] | [1] | [_, 1, _, _] | [_, _, 1, 1]:
            return True
    return _is_turned(x)


def _turned_back(x: ov.Output) -> ov.Output:
    if _is_turned(x):
        return x.get_node().input_value(0)
    return channels_last(x).output(0) if len(x.shape) == 4 else x


def _order(node: ov.Node) -> list[int] | None:
    return _values(node.input_value(1)) if node.get_type_name() == "Transpose" else None


def _values(x: ov.Output) -> list[int] | None:
    node = x.get_node()
    return node.data.ravel().tolist() if node.get_type_name() == "Constant" else None
