"""Turn a graph into an ONNX file, and add nodes to the end of a finished one."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from deploy import __version__, card, limits
from deploy.card import checksum
from deploy.converter.graph.builder import Graph, Tensor
from deploy.converter.graph.shapes import OPSET, type_proto
from deploy.errors import ConfigError, ModelError

_IR_VERSION = 5  # the one that came with opset 10
_LATEST_EDITABLE_OPSET = 12  # after it, some attributes that the editor's callers give are operands


def finish(g: Graph) -> None:
    """Give every tensor a name of its own, and forget composites that no output needs."""
    nodes = g.nodes()
    live = {x for node in nodes for x in node.inputs + node.outputs}
    g.composites = [
        part
        for part in g.composites
        # One with no nodes of its own is left to the host.
        if (part.outputs[0] in live or not part.outputs[0].producer)
        and live.issuperset(part.inputs)
    ]
    spare = [x for part in g.composites for x in part.outputs]
    tensors = [*g.inputs, *g.outputs, *(x for n in nodes for x in n.inputs + n.outputs), *spare]
    taken: set[str] = set()
    for number, tensor in enumerate(dict.fromkeys(tensors)):
        while not tensor.name or tensor.name in taken:
            tensor.name += f"{tensor.producer.op if tensor.producer else 'constant'}.{number}"
        taken.add(tensor.name)


def to_proto(g: Graph) -> onnx.ModelProto:
    model = onnx.ModelProto(
        ir_version=_IR_VERSION,
        opset_import=[helper.make_opsetid("", OPSET)],
        producer_name="openvino-deploy",
        producer_version=__version__,
    )
    graph, nodes = model.graph, g.nodes()
    graph.name = "model"
    graph.input.extend(map(_declaration, g.inputs))
    graph.output.extend(map(_declaration, g.outputs))
    for node in nodes:
        names = [x.name for x in node.inputs], [x.name for x in node.outputs]
        graph.node.append(helper.make_node(node.op, *names, name=names[1][0], **node.attrs))

    constants = dict.fromkeys(x for node in nodes for x in node.inputs if x.value is not None)
    if sum(x.constant.nbytes for x in constants) > limits.ONNX_BYTES:
        raise ModelError("its weights are past the limit of 2 GB for one ONNX file")
    for constant in constants:
        graph.initializer.append(numpy_helper.from_array(constant.constant, constant.name))
    return model


def _declaration(tensor: Tensor) -> onnx.ValueInfoProto:
    declaration = helper.make_value_info(tensor.name, type_proto(tensor.shape, tensor.dtype))
    for axis, side in enumerate(declaration.type.tensor_type.shape.dim):
        if not side.HasField("dim_value"):
            side.dim_param = f"{tensor.name}_{axis}"
    return declaration


def attach(model: onnx.ModelProto, description: card.Card) -> None:
    others = {entry.key: entry.value for entry in model.metadata_props}
    others.pop(checksum.KEY, None)
    helper.set_model_props(model, others | {card.KEY: description.dump()})


def add_checksum(path: Path) -> None:
    """Protobuf merges messages that follow each other, so the weights need not be written again."""
    entry = onnx.StringStringEntryProto(key=checksum.KEY, value=checksum.of_onnx(path))
    with path.open("ab") as file:
        file.write(onnx.ModelProto(metadata_props=[entry]).SerializeToString())


def check(path: Path) -> None:
    try:
        onnx.checker.check_model(path, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        raise ModelError(f"the converted model is not valid ONNX: {error}") from error


class ModelEditor:
    """Appends nodes to a finished model, and changes its inputs and outputs."""

    def __init__(self, model: onnx.ModelProto) -> None:
        opset = max(x.version for x in model.opset_import if x.domain in ("", "ai.onnx"))
        if opset > _LATEST_EDITABLE_OPSET:
            raise ConfigError("--single-input and --keep-opset cannot be combined for this file")
        self._graph = model.graph

    def node(self, op: str, *operands: str | np.ndarray, **attributes: Any) -> str:
        inputs = [x if isinstance(x, str) else self.constant(x) for x in operands]
        name = f"deploy.{op}.{len(self._graph.node)}"
        self._graph.node.append(helper.make_node(op, inputs, [name], name, **attributes))
        return name

    def constant(self, value: np.ndarray, name: str | None = None) -> str:
        name = name or f"deploy.constant.{len(self._graph.initializer)}"
        self._graph.initializer.append(numpy_helper.from_array(value, name))
        return name

    def fix_input(self, name: str, value: np.ndarray) -> None:
        for declared in [x for x in self._graph.input if x.name == name]:
            kind = helper.tensor_dtype_to_np_dtype(declared.type.tensor_type.elem_type)
            self._graph.input.remove(declared)
            self.constant(value.astype(kind), name)

    def set_outputs(self, **outputs: tuple[str, int, list[int | str | None]]) -> None:
        """In place of all that it had. Each is a tensor, its type and its shape."""
        del self._graph.output[:]
        for name, (tensor, kind, shape) in outputs.items():
            if any(name in node.output for node in self._graph.node):
                raise ConfigError(f"--single-input needs the name {name}, which this model uses")
            self._graph.node.append(helper.make_node("Cast", [tensor], [name], name, to=kind))
            self._graph.output.append(helper.make_tensor_value_info(name, kind, shape))
        self._drop_unused()

    def _drop_unused(self) -> None:
        graph = self._graph
        used = {output.name for output in graph.output}
        for place in reversed(range(len(graph.node))):
            node = graph.node[place]
            if used.isdisjoint(node.output):
                del graph.node[place]
            else:
                used.update(node.input)
        for place in reversed(range(len(graph.initializer))):
            if graph.initializer[place].name not in used:
                del graph.initializer[place]
