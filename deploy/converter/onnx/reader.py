"""Load an ONNX file, and rebuild its graph at opset 10 or look at it as it is."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnx
import onnx.inliner
from google.protobuf.message import DecodeError
from onnx import helper, numpy_helper

from deploy import limits
from deploy.converter.graph.builder import Graph, Node, Tensor
from deploy.converter.graph.shapes import OPSET, Shape, shape_of
from deploy.converter.onnx import subgraphs, windows
from deploy.converter.onnx.adapters import IGNORED, UNCHANGED, adapter_for
from deploy.converter.ops.attributes import refuse_unread
from deploy.converter.ops.registry import MALFORMED, call, list_operators
from deploy.converter.paddle.program import DTYPES, Declared
from deploy.errors import ModelError, placed, unsupported
from deploy.support.files import check_model_file

_STANDARD = ("", "ai.onnx")
# What the onnx package raises about a graph, beside Python's own errors.
_INVALID = (
    onnx.checker.ValidationError,
    onnx.shape_inference.InferenceError,
    onnx.defs.SchemaError,
    RuntimeError,
)


def load(path: Path) -> onnx.ModelProto:
    check_model_file(path)
    try:
        # onnx itself refuses external data outside the file's folder.
        model = onnx.load(path, format="protobuf")
    except (DecodeError, onnx.checker.ValidationError, OSError, ValueError) as error:
        raise ModelError(f"{path} is not a usable ONNX file: {error}") from error
    if not model.graph.output:
        raise ModelError(f"{path} is not a usable ONNX file: it has no outputs")
    # Protobuf gives bytes for a string that is not UTF-8.
    if not all(isinstance(name, str) for name in _names(model)):
        raise ModelError(f"{path} is not a usable ONNX file: a name in it is damaged")
    for initializer in model.graph.initializer:
        limits.check_tensor_size(initializer.dims)
    try:
        return onnx.inliner.inline_local_functions(model) if model.functions else model
    except (*_INVALID, *MALFORMED) as error:
        raise ModelError(f"{path} is not a usable ONNX file: {error}") from error


def _names(model: onnx.ModelProto) -> Iterator[object]:
    yield from (entry.domain for entry in model.opset_import)
    for graph in subgraphs.walk(model.graph):
        yield from (x.name for x in (*graph.input, *graph.output))
        yield from (x.name for x in graph.initializer)
        for node in graph.node:
            yield from (node.op_type, node.domain, *node.input, *node.output)
            yield from (attribute.name for attribute in node.attribute)


def inputs_of(model: onnx.ModelProto) -> dict[str, Declared]:
    weights = {initializer.name for initializer in model.graph.initializer}
    inputs = [x for x in model.graph.input if x.name not in weights]
    if odd := [x.name for x in inputs if not x.type.tensor_type.elem_type]:
        raise ModelError(f"the input '{odd[0]}' is not a tensor, which is not supported")
    return {x.name: _declared(x) for x in inputs}


def metadata_of(model: onnx.ModelProto) -> dict[str, str]:
    return {x.key: x.value for x in model.metadata_props if isinstance(x.value, str)}


def weight_shapes(model: onnx.ModelProto) -> set[Shape]:
    constants = (
        x.t for node in model.graph.node if node.op_type == "Constant" for x in node.attribute
    )
    return {tuple(tensor.dims) for tensor in (*model.graph.initializer, *constants)}


def _declared(value: onnx.ValueInfoProto) -> Declared:
    kind = value.type.tensor_type.elem_type or onnx.TensorProto.FLOAT
    if kind not in helper.get_all_tensor_dtypes():
        raise ModelError(f"'{value.name}' has the type {kind}, which ONNX does not define")
    return Declared(shape_of(value.type), helper.tensor_dtype_to_np_dtype(kind))


def _opset(model: onnx.ModelProto) -> int:
    return next((entry.version for entry in model.opset_import if entry.domain in _STANDARD), 1)


def unsupported_operators(model: onnx.ModelProto) -> Counter[str]:
    return Counter(
        node.op_type if node.domain in _STANDARD else f"{node.domain}.{node.op_type}"
        for node in model.graph.node
        if node.domain not in _STANDARD
        or not (node.op_type in UNCHANGED or adapter_for(node.op_type, _opset(model)))
    )


def check_operators(model: onnx.ModelProto) -> None:
    if missing := unsupported_operators(model):
        advice = _advice(model, {})
        raise ModelError(
            f"these operators are not supported at opset 10: {list_operators(missing)}{advice}"
        )


def _advice(model: onnx.ModelProto, shapes: dict[str, Shape]) -> str:
    """Whether keeping the nodes would give a file that opens, found by trying it."""
    from deploy.backend.runtime.reference import why_unreadable

    kept = onnx.ModelProto()
    kept.CopyFrom(model)
    try:
        _fix_shapes(kept, shapes)
        data = kept.SerializeToString()
        onnx.checker.check_model(data, full_check=True)
    except (*_INVALID, *MALFORMED) as error:
        return f". ONNX's checker also refuses the graph as it is: {_first_line(error)}"
    if cause := why_unreadable(data):
        return f". OpenVINO cannot read the graph as it is either: {cause}"
    return ". --keep-opset passes the graph through as it is."


def _first_line(error: Exception) -> str:
    """The rest follows from it."""
    return str(error).strip().partition("\n")[0]


def rebuild(model: onnx.ModelProto, shapes: dict[str, Shape]) -> Graph:
    g, opset = Graph(), _opset(model)
    values = {name: g.input(name, shapes[name], x.dtype) for name, x in inputs_of(model).items()}
    for name, declared in inputs_of(model).items():
        if declared.dtype.name not in (*DTYPES.values(), "uint16", "uint32", "uint64"):
            raise unsupported(f"the type {declared.dtype}, of the input '{name}',")
    place = "its weights"
    try:
        values |= {x.name: g.tensor(numpy_helper.to_array(x)) for x in model.graph.initializer}
        for node in model.graph.node:
            place = f"{node.op_type} (giving {next(iter(node.output), 'nothing')})"
            results = _convert(g, node, [values[x] if x else None for x in node.input], opset)
            for name, result in zip(node.output, results, strict=False):
                if result.dtype.kind not in "biuf":
                    raise unsupported(f"the type {result.dtype}")
                values[name], result.name = result, result.name or name
        place = "its outputs"
        for output in model.graph.output:
            g.output(output.name, values[output.name])
    except KeyError as error:
        raise placed(unsupported(f"reading {error}"), place, _advice(model, shapes)) from error
    except (ModelError, *_INVALID, *MALFORMED) as error:
        raise placed(error, place, _advice(model, shapes)) from error
    return g


def _attributes(node: onnx.NodeProto) -> dict[str, Any]:
    values = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
    return {k: v.decode(errors="replace") if isinstance(v, bytes) else v for k, v in values.items()}


def _convert(g: Graph, node: onnx.NodeProto, operands: list[Any], opset: int) -> list[Tensor]:
    attrs, ignored = _attributes(node), IGNORED.get(node.op_type, {})
    attrs.pop("consumed_inputs", None)
    if node.op_type == "Split":
        attrs["num_outputs"] = len(node.output)
    if adapter := adapter_for(node.op_type, opset):
        result = call(adapter, g, operands, attrs, ignored)
        return list(result) if isinstance(result, list | tuple) else [result]

    while operands and operands[-1] is None:
        operands.pop()
    known = onnx.defs.get_schema(node.op_type, OPSET).attributes
    if node.op_type == "AveragePool":
        ignored = {"dilations": [1] * (operands[0].rank - 2)}
    refuse_unread({k: v for k, v in attrs.items() if k not in known}, ignored)
    attrs = {k: v for k, v in attrs.items() if k in known}
    if attrs.get("axis", 0) < 0:
        attrs["axis"] += operands[0].rank
    count = len([name for name in node.output if name])
    if node.op_type == "LRN":
        operands[0].side(1)  # refuses open channels, for which OpenVINO gives an empty tensor
    if node.op_type in ("Conv", "ConvTranspose"):
        return windows.convolve(node.op_type, operands, attrs)
    if node.op_type in ("AveragePool", "MaxPool") and len(operands) == 1:
        return windows.pool(node.op_type, operands[0], attrs, count)
    return g.apply(node.op_type, operands, attrs, count)


def _fix_shapes(model: onnx.ModelProto, shapes: dict[str, Shape]) -> onnx.GraphProto:
    """Change the model in place. Gives a copy of its graph with every type that can be inferred."""
    graph = model.graph
    subgraphs.tidy(graph)
    for value in graph.input:
        if value.name in shapes:
            kind = value.type.tensor_type.elem_type
            value.type.CopyFrom(helper.make_tensor_type_proto(kind, shapes[value.name]))
    del graph.value_info[:]
    for side in (side for x in graph.output for side in x.type.tensor_type.shape.dim):
        side.Clear()
    inferred = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
    del graph.output[:]
    graph.output.extend(inferred.output)
    return inferred


def view(model: onnx.ModelProto, shapes: dict[str, Shape]) -> Graph:
    """Set the model's input shapes in place, and give its structure for the card to describe."""
    try:
        return _structure(model, _fix_shapes(model, shapes), shapes)
    except (*_INVALID, *MALFORMED) as error:
        raise ModelError(f"the graph is not valid ONNX: {_first_line(error)}") from error


def _structure(
    model: onnx.ModelProto, inferred: onnx.GraphProto, shapes: dict[str, Shape]
) -> Graph:
    g, graph = Graph(), model.graph
    values = {name: g.input(name, shapes[name], x.dtype) for name, x in inputs_of(model).items()}
    types = {x.name: _declared(x) for x in (*inferred.value_info, *inferred.output)}

    def tensor(name: str) -> Tensor:
        declared = types.get(name) or _declared(onnx.ValueInfoProto())
        return values.setdefault(name, Tensor(g, declared.shape, declared.dtype, name=name))

    for proto in graph.node:
        inputs = [tensor(name) for name in subgraphs.reads(proto)]
        outputs = [tensor(name) for name in proto.output if name]
        node = Node(proto.op_type, inputs, outputs, _attributes(proto))
        for output in node.outputs:
            output.producer = node
    g.outputs = [tensor(x.name) for x in graph.output]
    return g
