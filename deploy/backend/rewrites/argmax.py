"""A segmenter's last steps, enlarging its scores and choosing the best, as one."""

import math
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from deploy.backend.devices.settings import F32
from deploy.backend.graph.editing import channels_first, channels_last, model_of, readers
from deploy.backend.kernels import packing
from deploy.backend.kernels.library import Library
from deploy.backend.openvino_api import NodeFactory, Value, core, ops, ov


@dataclass
class ResizedArgMax:
    resize: ov.Node
    end: ov.Output  # [batch, 1, height, width]

    @property
    def inputs(self) -> list[ov.Output]:
        return [self.resize.input_value(0)]

    @property
    def shape(self) -> Hashable:
        return tuple(self.inputs[0].shape), tuple(self.end.shape)

    @property
    def multiplications(self) -> int:
        """In effect: writing each score out and reading it back costs as much as dozens."""
        return 40 * math.prod(self.resize.shape)

    def for_timing(self) -> "ResizedArgMax":
        return self

    def enlarged(self, x: Value) -> ov.Node:
        sizes = (ops.constant(each.get_node().data) for each in self.resize.input_values()[1:])
        return NodeFactory().create("Interpolate", [x, *sizes], self.resize.get_attributes())

    def plain(self, x: Value) -> Value:
        if self.end.element_type == ov.Type.boolean:
            first, second = ops.split(self.enlarged(x), 1, 2).outputs()
            return ops.greater(second, first)
        return ops.topk(self.enlarged(x), 1, 1, "max", "none", "i32").output(1)


@dataclass
class FusedArgMax:
    library: Library
    title = "argmax layer{s} fused with a resize"
    most_time = 0.93

    def find(self, graph: ov.Model) -> list[ResizedArgMax]:
        resizes = filter(_is_bilinear, graph.get_ordered_ops())
        return [ResizedArgMax(node, end) for node in resizes if (end := _winner_of(node.output(0)))]

    def variants(self, match: ResizedArgMax) -> list[str]:
        return ["fused"]

    def apply(self, match: ResizedArgMax, variant: str, *inputs: Value) -> ov.Node:
        *_, height, width = match.end.shape
        arguments = [channels_last(*inputs), packing.constant(*_places(match))]
        shape = {"height": height, "width": width, "filters": 1}
        labels = self.library.factory.create("DeployLabels", arguments, shape)
        return ops.convert(channels_first(labels), match.end.element_type)

    def weight_bytes(self, match: ResizedArgMax, variant: str) -> tuple[int, int]:
        return 0, 0

    def peak_bytes(self, match: ResizedArgMax, variant: str) -> int:
        return 4 * math.prod(match.resize.shape)  # while the plain form is timed


def _is_bilinear(node: ov.Node) -> bool:
    if node.get_type_name() != "Interpolate" or node.get_output_partial_shape(0).is_dynamic:
        return False
    attrs, (scores, *sizes) = node.get_attributes(), node.input_values()
    return (
        node.get_type_info().version_id == "opset11"
        and attrs["mode"] == "linear_onnx"
        and not any([attrs["antialias"], *attrs["pads_begin"], *attrs["pads_end"]])
        and all(each.get_node().get_type_name() == "Constant" for each in sizes)
        and len(scores.shape) == 4
        and list(scores.shape)[:2] == list(node.shape)[:2]
        and scores.shape[1] > 1
    )


def _winner_of(scores: ov.Output) -> ov.Output | None:
    """The class with the best score, if nothing else is made of them."""
    if len(readers(scores)) != 1:
        return None
    (node,) = readers(scores)
    is_one_a_pixel = node.output(0).partial_shape == ov.PartialShape(
        [scores.shape[0], 1, *list(scores.shape)[2:]]
    )
    if is_one_a_pixel and node.get_type_name() == "TopK":
        is_best = node.get_attributes()["mode"] == "max" and not readers(node.output(0))
        return node.output(1) if is_best else None
    if is_one_a_pixel and node.get_type_name() == "Split" and scores.shape[1] == 2:
        first, second = node.outputs()
        match readers(first):
            case [test] if test.get_type_name() == "Greater" and readers(second) == [test]:
                return test.output(0) if test.input_values() == [second, first] else None
    return None


def _places(match: ResizedArgMax) -> tuple[np.ndarray, np.ndarray]:
    """Where each row and column is sampled. Enlarging a ramp tells, whatever the convention."""
    ramps = np.zeros(list(match.inputs[0].shape), np.float32)
    ramps[0, :2] = np.indices(ramps.shape[2:])
    x = ops.parameter(ramps.shape, np.float32)
    places = core().compile_model(model_of([match.enlarged(x)], [x]), "CPU", F32)(ramps)[0]
    return places[0, 0, :, 0], places[0, 1, 0]
