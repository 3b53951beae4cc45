"""Turn a graph into an ONNX file."""

from pathlib import Path

import onnx
from onnx import helper, numpy_helper

from deploy import __version__, card, limits
from deploy.card import checksum
from deploy.converter.graph import OPSET, Graph, type_proto
from deploy.converter.tensor import Tensor
from deploy.errors import ModelError

_IR_VERSION = 5  # the one that came with opset 10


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
    declaration = helper.make_value_info(tensor.name, type_proto(tensor))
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
