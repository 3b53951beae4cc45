"""Normalising a picture, which OpenVINO rounds otherwise at a fixed size than at an open one."""

from dataclasses import dataclass

import numpy as np

from deploy.backend.graph.editing import readers
from deploy.backend.kernels import packing
from deploy.backend.openvino_api import Value, ov
from deploy.backend.rewrites.native import Native


@dataclass
class Levels:
    """From a picture to the network's input, both channels last."""

    inputs: list[ov.Output]
    end: ov.Output
    mean: np.ndarray
    factor: np.ndarray


class Normalising(Native):
    title = ""

    def find(self, graph: ov.Model) -> list[Levels]:
        return [x for parameter in graph.get_parameters() if (x := _after(parameter.output(0)))]

    def apply(self, match: Levels, variant: object, *inputs: Value) -> ov.Node:
        lanes = self.library.instructions.lanes
        constants = packing.constant(np.tile(match.mean, lanes), np.tile(match.factor, lanes))
        attributes = {"takes_bytes": match.inputs[0].element_type == ov.Type.u8}
        return self.library.node("Normalising", [*inputs, constants], attributes)


def _after(pixels: ov.Output) -> Levels | None:
    """The nodes with which a stage takes its picture."""
    steps, end = {}, pixels
    for kind in ("Reshape", "Convert", "Subtract", "Multiply", "Reshape"):
        following = [node for node in readers(end) if node.get_type_name() != "ShapeOf"]
        if [node.get_type_name() for node in following] == [kind]:
            steps[kind], end = following[0], following[0].output(0)
    if "Multiply" not in steps or end.partial_shape != pixels.partial_shape or len(end.shape) != 4:
        return None

    def by_channel(node: ov.Node) -> np.ndarray:
        row = node.input_value(1).get_node()
        row = row.input_value(0).get_node() if row.get_type_name() == "Tile" else row
        return row.data[: pixels.shape[3]]

    factor = by_channel(steps["Multiply"])
    mean = by_channel(steps["Subtract"]) if "Subtract" in steps else np.zeros_like(factor)
    return Levels([pixels], end, mean, factor)
