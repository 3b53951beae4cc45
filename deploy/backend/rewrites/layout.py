"""Keep tensors channels last between rewritten layers.

OpenVINO's convolutions take a Transpose for free, but only as its one reader, and only at a fixed
size. Before anything else, it is a copy, and a slow one.
"""

import numpy as np

from deploy.backend.graph.editing import (
    channels_first,
    channels_last,
    channels_of,
    constant_of,
    held_channels_last,
    readers,
    substitute,
)
from deploy.backend.openvino_api import NodeFactory, Value, ops, ov

_TO_LAST, _TO_FIRST = [0, 2, 3, 1], [0, 3, 1, 2]
_ELEMENTWISE = {
    "Abs", "Add", "Clamp", "Divide", "Elu", "Erf", "Exp", "Gelu", "HSigmoid", "HSwish",
    "HardSigmoid", "Log", "Maximum", "Minimum", "Mish", "Multiply", "Negative", "Power", "Relu",
    "Sigmoid", "SoftPlus", "Sqrt", "Subtract", "Swish", "Tanh",
}  # fmt: skip
_REDUCTIONS = {
    "ReduceMean": ops.reduce_mean,
    "ReduceMax": ops.reduce_max,
    "ReduceSum": ops.reduce_sum,
}
# These take on the layout of what they read.
_FOLLOWING = {"AvgPool", "Concat", "Interpolate", "MaxPool"}


def keep_channels_last(graph: ov.Model, is_open: bool = False) -> None:
    """Move each Transpose on past the nodes that work either way, until it meets its inverse."""
    for node in graph.get_ordered_ops():
        if not any(map(_is_turned, node.input_values())):
            continue
        if _order(node) == _TO_LAST:
            substitute(node.output(0), _turned_back(node.input_value(0)))
        elif node.get_type_name() == "ShapeOf":
            shape = ops.shape_of(_turned_back(node.input_value(0)), node.get_element_type())
            substitute(node.output(0), ops.gather(shape, _TO_FIRST, 0).output(0))
        elif shuffle := _shuffle_from(node):
            end, groups = shuffle
            shuffled = ops.shuffle_channels(_turned_back(node.input_value(0)), 3, groups)
            substitute(end, channels_first(shuffled).output(0))
        elif same := _channels_last_form(node):
            for old, new in zip(node.outputs(), same.outputs(), strict=True):
                substitute(old, channels_first(new).output(0))
    for node in () if is_open else graph.get_ordered_ops():
        if node.get_type_name() in _FOLLOWING:
            for x in dict.fromkeys(filter(_is_turned, node.input_values())):
                _hold(x)
    graph.validate_nodes_and_infer_types()


def _channels_last_form(node: ov.Node) -> ov.Node | None:
    kind, (x, *others), attrs = node.get_type_name(), node.input_values(), node.get_attributes
    if kind in _REDUCTIONS and attrs()["keep_dims"] and (axes := _axes(others[0])):
        return _REDUCTIONS[kind](_turned_back(x), axes, True)
    if kind in ("Split", "VariadicSplit") and (axes := _axes(others[0])):
        return _like(node, _turned_back(x), ops.constant(axes[0]), *others[1:])
    if kind == "Slice" and len(others) == 4 and (axes := _axes(others[3])):
        return _like(node, _turned_back(x), *others[:3], ops.constant(np.array(axes)))
    if kind == "Pad" and all(each.partial_shape.is_static for each in others):
        counts = (ops.gather(each, _TO_LAST, 0) for each in others[:2])
        return _like(node, _turned_back(x), *counts, *others[2:])
    if (
        kind == "PRelu"
        and x.partial_shape.is_static
        and (slopes := constant_of(others[0])) is not None
    ):
        is_by_channel = slopes.shape in [(n := channels_of(x),), (n, 1, 1), (1, n, 1, 1), (1,)]
        return (
            ops.prelu(_turned_back(x), slopes.reshape(1, 1, 1, -1).copy())
            if is_by_channel
            else None
        )
    is_lookup = kind == "Gather" and _is_turned(x) and others[0].partial_shape.rank == 1
    if is_lookup and (axes := _axes(others[1])):
        return ops.gather(_turned_back(x), others[0], axes[0])
    if not all(map(_turns_for_free, [x, *others])):
        return None
    if kind == "Concat":
        return ops.concat([*map(_turned_back, [x, *others])], _TO_FIRST[attrs()["axis"]])
    return _like(node, *map(_turned_back, [x, *others])) if kind in _ELEMENTWISE else None


def _shuffle_from(node: ov.Node) -> tuple[ov.Output, int] | None:
    """The end of a shuffle of channels that starts here, and its number of groups."""
    x, chain = node.input_value(0), [node]
    while len(chain) < 3 and len(following := readers(chain[-1].output(0))) == 1:
        chain += following
    if [each.get_type_name() for each in chain] != ["Reshape", "Transpose", "Reshape"]:
        return None
    grouped, end = node.output(0), chain[2].output(0)
    is_shuffle = (
        _is_turned(x)
        and all(each.partial_shape.is_static for each in (x, grouped, end))
        and _order(chain[1]) == [0, 2, 1, 3, 4]
        and [grouped.shape[i] for i in (0, 3, 4)] == [x.shape[i] for i in (0, 2, 3)]
        and end.shape == x.shape
    )
    return (end, grouped.shape[1]) if is_shuffle else None


def _like(node: ov.Node, *inputs: Value) -> ov.Node:
    return NodeFactory().create(node.get_type_name(), list(inputs), node.get_attributes())


def _axes(given: ov.Output) -> list[int]:
    """Where those axes lie once the channels are last."""
    return [_TO_FIRST[axis] for axis in _values(given) or ()]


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
        case [] | [1] | [_, 1, _, _] | [_, _, 1, 1] | [_, 1, 1]:
            return True
    return _is_turned(x)


def _turned_back(x: ov.Output) -> ov.Output:
    if _is_turned(x):
        return x.get_node().input_value(0)
    if x.partial_shape.rank == 3:
        x = ops.unsqueeze(x, 0).output(0)
    return channels_last(x).output(0) if x.partial_shape.rank == 4 else x


def _order(node: ov.Node) -> list[int] | None:
    return _values(node.input_value(1)) if node.get_type_name() == "Transpose" else None


def _values(x: ov.Output) -> list[int] | None:
    node = x.get_node()
    return node.data.ravel().tolist() if node.get_type_name() == "Constant" else None
