"""What a Paddle folder or an exported file holds, and what of it would not convert."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

from deploy import card
from deploy.converter import lower, onnx_import
from deploy.converter.graph import shape_of
from deploy.converter.tensor import describe
from deploy.errors import ConfigError
from deploy.paddle import configs, folder


def inspect(model: str) -> dict[str, Any]:
    reader = {".onnx": _onnx, ".xml": _ir}.get(Path(model).suffix.lower(), _paddle)
    return reader(model)


def _paddle(model: str) -> dict[str, Any]:
    files = folder.locate(model)
    program = folder.read_model(files)
    config: dict[str, Any] | None = None
    if path := configs.config_beside(files.folder):
        try:
            recipe = configs.read_config(path)
            config = {
                "file": str(path),
                "task": recipe.task,
                "size": recipe.default_size(),
                "labels": recipe.labels,
            }
        except ConfigError as error:
            config = {"file": str(path), "problem": str(error)}
    return {
        "format": "Paddle 3 JSON" if files.is_json else "Paddle 1.x or 2.x protobuf",
        "file": str(files.graph),
        "inputs": {name: f"{x.dtype} {describe(x.shape)}" for name, x in program.inputs.items()},
        "outputs": program.output_names,
        "parameters": sum(weight.size for weight in program.weights.values()),
        "config": config,
        "operators": _counted(op.type.removeprefix("legacy:") for op in program.body.walk()),
        "unsupported": dict(lower.unsupported_operators(program)),
    }


def _onnx(model: str) -> dict[str, Any]:
    proto = onnx_import.load(Path(model))
    text = next((entry.value for entry in proto.metadata_props if entry.key == card.KEY), None)
    opsets = ", ".join(f"{entry.domain} {entry.version}".strip() for entry in proto.opset_import)
    return {
        "format": f"ONNX, opset {opsets}",
        "file": model,
        "inputs": {
            n: f"{x.dtype} {describe(x.shape)}" for n, x in onnx_import.inputs_of(proto).items()
        },
        "outputs": {x.name: describe(shape_of(x.type)) for x in proto.graph.output},
        "card": text and json.loads(card.parse(text, model).dump()),
        "operators": _counted(node.op_type for node in proto.graph.node),
        "unsupported": {} if text else dict(onnx_import.unsupported_operators(proto)),
    }


def _ir(model: str) -> dict[str, Any]:
    from deploy.runtime.model_file import ModelFile

    file = ModelFile(model)
    graph = file.graph()

    def ports(each: list[Any]) -> dict[str, str]:
        return {x.any_name: f"{x.element_type.get_type_name()} {x.partial_shape}" for x in each}

    return {
        "format": "OpenVINO IR",
        "file": model,
        "inputs": ports(graph.inputs),
        "outputs": ports(graph.outputs),
        "card": json.loads(file.card.dump()),
        "operators": _counted(node.get_type_name() for node in graph.get_ops()),
        "unsupported": {},
    }


def _counted(names: Any) -> dict[str, int]:
    return dict(Counter(names).most_common())
