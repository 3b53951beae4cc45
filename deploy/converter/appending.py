"""Add nodes to the end of a finished ONNX model."""

from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from deploy.errors import ConfigError

_LATEST_OPSET = 12  # after it, some of the attributes that callers give became operands


class Appendix:
    def __init__(self, model: onnx.ModelProto) -> None:
        if (
            max(x.version for x in model.opset_import if x.domain in ("", "ai.onnx"))
            > _LATEST_OPSET
        ):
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
