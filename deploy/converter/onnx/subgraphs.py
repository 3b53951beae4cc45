"""The graphs inside Loop, If and Scan, which exporters often write loosely."""

from collections.abc import Iterator
from typing import Any

import onnx
from onnx import helper


def inside(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def walk(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    """The graph, and all that it holds."""
    yield graph
    for node in graph.node:
        for inner in inside(node):
            yield from walk(inner)


def _defined(graph: onnx.GraphProto) -> list[str]:
    given = [x.name for x in graph.input] + [x.name for x in graph.initializer]
    return list(dict.fromkeys(given + [x for node in graph.node for x in node.output if x]))


def reads(node: onnx.NodeProto) -> list[str]:
    """Its inputs, and the outer tensors that its graphs use."""
    names = [name for name in node.input if name]
    for graph in inside(node):
        own = set(_defined(graph))
        used = [x for each in graph.node for x in reads(each)] + [x.name for x in graph.output]
        names += [name for name in dict.fromkeys(used) if name not in own]
    return names


def tidy(main: onnx.GraphProto) -> None:
    """Restate the inner graphs as the checker and OpenVINO need them. No value changes."""
    taken = {name for graph in walk(main) for name in _defined(graph)}

    def fresh(name: str) -> str:
        while name in taken:
            name += "_"
        taken.add(name)
        return name

    seen = set(_defined(main))
    for graph in list(walk(main))[1:]:
        # OpenVINO takes a name that an outer graph also has for the outer tensor.
        _rename(graph, {name: fresh(name) for name in _defined(graph) if name in seen})
        seen.update(_defined(graph))
        # The stated shapes are those of one size, and often wrong even for that.
        del graph.value_info[:]
        for side in (side for x in _data_of(graph) for side in x.type.tensor_type.shape.dim):
            side.Clear()
        unclaimed = {name for node in graph.node for name in node.output}
        for output in graph.output:
            if output.type.HasField("tensor_type"):
                output.type.tensor_type.ClearField("shape")
            if output.name not in unclaimed:  # each output needs a node of its own
                copy = fresh(output.name)
                graph.node.append(helper.make_node("Identity", [output.name], [copy]))
                output.name = copy
            unclaimed.discard(output.name)


def _data_of(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    """Its inputs, but for counters and conditions, whose one entry OpenVINO must see."""
    sides = ([side.dim_value for side in x.type.tensor_type.shape.dim] for x in graph.input)
    return [x for x, shape in zip(graph.input, sides, strict=True) if shape != [1]]


def _rename(graph: onnx.GraphProto, names: dict[str, str]) -> None:
    for each in walk(graph):
        named: list[Any] = [*each.input, *each.initializer, *each.output]
        for x in named:
            x.name = names.get(x.name, x.name)
        for ends in (ends for node in each.node for ends in (node.input, node.output)):
            ends[:] = [names.get(name, name) for name in ends]
