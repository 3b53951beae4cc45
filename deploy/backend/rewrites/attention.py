"""Attention's two products, at an open size.

OpenVINO generates code for each new length, which takes milliseconds and keeps half a megabyte.
"""

from dataclasses import dataclass

from deploy.backend.openvino_api import Value, ov
from deploy.backend.rewrites.native import Native


@dataclass
class Product:
    node: ov.Node

    @property
    def inputs(self) -> list[ov.Output]:
        return self.node.input_values()

    @property
    def end(self) -> ov.Output:
        return self.node.output(0)


class Attention(Native):
    title = "product{s} of attention"

    def find(self, graph: ov.Model) -> list[Product]:
        return [Product(node) for node in graph.get_ordered_ops() if _is_by_heads(node)]

    def apply(self, match: Product, variant: object, *inputs: Value) -> ov.Node:
        is_transposed = match.node.get_attributes()["transpose_b"]
        return self.library.node("MatMul", inputs, {"is_transposed": is_transposed})


def _is_by_heads(node: ov.Node) -> bool:
    """Of two computed tensors of [batch, heads, rows, columns], with nothing to broadcast."""
    if node.get_type_name() != "MatMul" or node.get_attributes()["transpose_a"]:
        return False
    return all(
        x.partial_shape.is_static
        and len(x.shape) == 4
        and list(x.shape)[:2] == list(node.shape)[:2]
        and x.element_type == ov.Type.f32
        and x.get_node().get_type_name() != "Constant"
        for x in (node.output(0), *node.input_values())
    )
