"""Small edits of an OpenVINO graph, and recognising a convolution in one."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from deploy.backend.graph.quantised import integers_of
from deploy.backend.openvino_api import Value, ops, ov, passes


def outputs_by_name(model: ov.Model) -> dict[str, ov.Output]:
    nodes = (node for node in model.get_ops() if node.get_type_name() != "Result")
    return {name: out for node in nodes for out in node.outputs() for name in out.get_names()}


def substitute(old: ov.Output, new: ov.Output) -> None:
    """Let all that reads one output read another, which takes over its names."""
    names = old.get_names()
    for reader in old.get_target_inputs():
        reader.replace_source_output(new)
    old.get_tensor().set_names(set())
    new.get_tensor().add_names(names)


def extract(
    model: ov.Model, inputs: list[str], outputs: list[str], rows: int | None = None
) -> ov.Model:
    """The part between these tensors, sharing the model's weights. `rows` fixes the first axis."""
    copy = model.clone()
    tensors = outputs_by_name(copy)
    parameters = []
    for name in inputs:
        shape = list(tensors[name].get_partial_shape())
        shape[:1] = [ov.Dimension(rows)] if rows else shape[:1]
        parameters.append(ops.parameter(ov.PartialShape(shape), tensors[name].get_element_type()))
        substitute(tensors[name], parameters[-1].output(0))
        tensors[name] = parameters[-1].output(0)
    return model_of([tensors[name] for name in outputs], parameters)


def model_of(outputs: Iterable[Value], parameters: Iterable[ov.Node]) -> ov.Model:
    model = ov.Model([ops.result(output) for output in outputs], list(parameters))
    model.validate_nodes_and_infer_types()
    return model


def reshaped(x: Value, *shape: int) -> ov.Node:
    return ops.reshape(x, list(shape), False)


def columns(x: Value, start: int, stop: int) -> ov.Node:
    return ops.slice(x, [start], [stop], [1], [1])


def channels_last(x: Value) -> ov.Node:
    return ops.transpose(x, [0, 2, 3, 1])


def channels_first(x: Value) -> ov.Node:
    return ops.transpose(x, [0, 3, 1, 2])


def channels_of(x: Value) -> int:
    """Of [batch, channels, …], whose other sides may be open."""
    output = x.output(0) if isinstance(x, ov.Node) else x
    return int(output.partial_shape[1].get_length())


def held_channels_last(x: Value) -> ov.Node:
    """The CPU plugin stays channels last only behind a convolution, so this is an idle one."""
    ones = np.ones((channels_of(x), 1, 1, 1, 1), np.float32)
    return ops.group_convolution(x, ones, [1, 1], [0, 0], [0, 0], [1, 1])


def readers(output: ov.Output) -> list[ov.Node]:
    return [reader.get_node() for reader in output.get_target_inputs()]


def constant_of(output: ov.Output) -> NDArray[np.float32] | None:
    node = output.get_node()
    is_float = node.get_type_name() == "Constant" and node.get_element_type() == ov.Type.f32
    return node.data if is_float else None


def is_quantised(model: ov.Model) -> bool:
    return any(node.get_type_name() == "FakeQuantize" for node in model.get_ops())


def fold_constants(model: ov.Model) -> None:
    manager = passes.Manager()
    manager.register_pass(passes.ConstantFolding())
    manager.run_passes(model)


@dataclass
class Convolution:
    """A convolution with constant weights, and its bias. Constants must be folded."""

    node: ov.Node
    stored: np.ndarray  # its weights, or the bytes of quantised ones
    scales: NDArray[np.float32] | None  # of those bytes
    bias: NDArray[np.float32]
    output: ov.Output  # after the bias

    @classmethod
    def at(cls, node: ov.Node, is_depthwise: bool = False) -> "Convolution | None":
        """A dense one, unless it `is_depthwise`."""
        kind = "GroupConvolution" if is_depthwise else "Convolution"
        if node.get_type_name() != kind:
            return None
        given, output = node.input_value(1), node.output(0)
        weights, scales = integers_of(given) or (constant_of(given), None)
        if weights is None or output.partial_shape.rank != 4:
            return None
        if is_depthwise and weights.shape[1:3] != (1, 1):
            return None
        if [reader.get_type_name() for reader in readers(output)] == ["Add"]:
            (add,) = readers(output)
            shift = constant_of(add.input_value(1))
            if shift is not None and shift.shape == (1, len(weights), 1, 1):
                return cls(node, weights, scales, shift.ravel(), add.output(0))
        return cls(node, weights, scales, np.zeros(len(weights), np.float32), output)

    @classmethod
    def ending_in(cls, output: ov.Output) -> "Convolution | None":
        node = output.get_node()
        layer = cls.at(node.input_value(0).get_node() if node.get_type_name() == "Add" else node)
        return layer if layer and layer.output == output else None

    @property
    def weights(self) -> NDArray[np.float32]:
        return self.stored if self.scales is None else self.stored * self.scales

    @property
    def input(self) -> ov.Output:
        return self.node.input_value(0)

    @property
    def is_pointwise(self) -> bool:
        attrs = self.node.get_attributes()
        is_plain = attrs["strides"] == [1, 1] and not any(attrs["pads_begin"] + attrs["pads_end"])
        return is_plain and self.stored.shape[2:] == (1, 1)

    @property
    def multiplications(self) -> int:
        return math.prod(self.output.shape) * self.stored[0].size
