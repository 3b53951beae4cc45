"""Keep tensors channels last between rewritten layers.

OpenVINO's convolutions take a Transpose for free, but only as its one reader. Before anything else,
it is a copy.
"""

from deploy.backend.openvino_api import NodeFactory, ops, ov
from deploy.backend.surgery import channels_first, channels_last, substitute

_TO_LAST, _TO_FIRST = [0, 2, 3, 1], [0, 3, 1, 2]
_ELEMENTWISE = {
    "Add", "Clamp", "Divide", "HSwish", "Maximum", "Minimum", "Multiply", "Relu", "Sigmoid",
    "Subtract",
}  # fmt: skip


def keep_channels_last(graph: ov.Model) -> None:
    """Move each Transpose on past the nodes that work either way, until it meets its inverse."""
    for node in graph.get_ordered_ops():
        if not any(map(_is_turned, node.input_values())):
            continue
        if _order(node) == _TO_LAST:
            substitute(node.output(0), _turned_back(node.input_value(0)))
        elif same := _channels_last_form(node):
            substitute(node.output(0), channels_first(same).output(0))
    graph.validate_nodes_and_infer_types()


def _channels_last_form(node: ov.Node) -> ov.Node | None:
    kind, inputs = node.get_type_name(), node.input_values()
    if not all(x.partial_shape.is_static for x in inputs):
        return None
    if kind == "Concat":
        return ops.concat([*map(_turned_back, inputs)], _TO_FIRST[node.get_attributes()["axis"]])
    if kind in _ELEMENTWISE and all(len(x.shape) in (0, 4) for x in inputs):
        turned = [_turned_back(x) if len(x.shape) else x for x in inputs]
        return NodeFactory().create(kind, turned, node.get_attributes())
    reduce = {"ReduceMean": ops.reduce_mean, "ReduceMax": ops.reduce_max}.get(kind)
    if reduce and node.get_attributes()["keep_dims"] and (axes := _values(inputs[1])):
        return reduce(_turned_back(inputs[0]), [_TO_FIRST[axis] for axis in axes], True)
    return None


def _is_turned(x: ov.Output) -> bool:
    return _order(x.get_node()) == _TO_FIRST


def _turned_back(x: ov.Output) -> ov.Output:
    return x.get_node().input_value(0) if _is_turned(x) else channels_last(x).output(0)


def _order(node: ov.Node) -> list[int] | None:
    return _values(node.input_value(1)) if node.get_type_name() == "Transpose" else None


def _values(x: ov.Output) -> list[int] | None:
    node = x.get_node()
    return node.data.ravel().tolist() if node.get_type_name() == "Constant" else None
