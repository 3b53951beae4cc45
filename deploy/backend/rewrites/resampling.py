"""Resizing and pooling on our kernels, and a segmenter's last resize joined with its argmax."""

from dataclasses import dataclass

import numpy as np

from deploy.backend.graph.editing import channels_last, readers
from deploy.backend.openvino_api import Value, ops, ov
from deploy.backend.rewrites.blocks import Window
from deploy.backend.rewrites.native import Native, before_kernels

_CONVENTIONS = ("half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners")


@dataclass
class Resampling:
    """A resize or a pooling, and the output that is made of it."""

    node: ov.Node
    end: ov.Output
    joined: ov.Input | None = None  # the other operand of a concatenation that follows

    @classmethod
    def with_concatenation(cls, resize: ov.Node) -> "Resampling":
        match readers(resize.output(0)):
            case [join] if join.get_type_name() == "Concat" and len(join.inputs()) == 2:
                other = join.input(int(join.input_value(0) == resize.output(0)))
                is_resized_too = (
                    other.get_source_output().get_node().get_type_name() == "Interpolate"
                )
                if (
                    join.get_attributes()["axis"] in (1, -3)
                    and _is_picture(join.output(0))
                    and not is_resized_too
                ):
                    return cls(resize, join.output(0), other)
        return cls(resize, resize.output(0))

    @property
    def inputs(self) -> list[ov.Output]:
        others = [self.joined.get_source_output()] if self.joined else []
        return [self.node.input_value(0), *others]


class Resize(Native):
    title = "resize{s}"
    _operator_name = "Resize"

    def find(self, graph: ov.Model) -> list[Resampling]:
        return [*map(Resampling.with_concatenation, filter(is_plain_resize, before_kernels(graph)))]

    def apply(self, match: Resampling, variant: object, *inputs: Value) -> ov.Node:
        (x, *joined), attrs = map(channels_last, inputs), match.node.get_attributes()
        is_nearest = attrs["mode"] == "nearest"
        sampling = "repeating" if is_nearest else attrs["coordinate_transformation_mode"]
        return self._node(
            self._operator_name,
            [x, *_sides(match.node, x), *joined],
            sampling=sampling,
            joined_channels=joined[0].shape[3] if joined else 0,
            comes_last=bool(match.joined and match.joined.get_index() == 0),
        )


class FusedArgMax(Resize):
    title = "argmax layer{s} fused with a resize"
    _operator_name = "Labels"

    def find(self, graph: ov.Model) -> list[Resampling]:
        resizes = filter(is_plain_resize, graph.get_ordered_ops())
        ends = ((node, _winner_of(node.output(0))) for node in resizes)
        return [Resampling(node, _converted(end)) for node, end in ends if end]

    def apply(self, match: Resampling, variant: object, *inputs: Value) -> ov.Node:
        return ops.convert(super().apply(match, variant, *inputs), match.end.element_type)


class Pooling(Native):
    title = "pooling{s}"

    def find(self, graph: ov.Model) -> list[Resampling]:
        return [Resampling(x, x.output(0)) for x in before_kernels(graph) if _window_of(x)]

    def apply(self, match: Resampling, variant: object, *inputs: Value) -> ov.Node:
        window = _window_of(match.node)
        assert window
        return self._node(
            "Pooling",
            [channels_last(*inputs)],
            is_max=match.node.get_type_name() == "MaxPool",
            counts_padding=not match.node.get_attributes().get("exclude-pad", True),
            **window._asdict(),
        )


def _is_picture(x: ov.Output) -> bool:
    return x.partial_shape.is_static and len(x.shape) == 4 and x.element_type == ov.Type.f32


def _window_of(node: ov.Node) -> Window | None:
    """Of a pooling that rounds its size down, and whose every window holds some of the picture."""
    if node.get_type_name() not in ("MaxPool", "AvgPool") or not _is_picture(node.output(0)):
        return None
    attrs = node.get_attributes()
    window = Window.of(node, attrs["kernel"])
    if not window or attrs["rounding_type"] != "floor" or any(map(readers, node.outputs()[1:])):
        return None
    fits = all(x.dilation == 1 and max(x.before, x.after) < x.size for x in window[:2])
    return window if fits else None


def is_plain_resize(node: ov.Node) -> bool:
    """Of height and width: bilinear to a size or by whole factors, or a repeating of pixels."""
    if node.get_type_name() != "Interpolate" or node.get_type_info().version_id != "opset11":
        return False
    attrs, (x, _, *axes) = node.get_attributes(), node.input_values()
    if not (_is_picture(x) and _is_picture(node.output(0))):
        return False
    is_ordinary = (
        not any([attrs["antialias"], *attrs["pads_begin"], *attrs["pads_end"]])
        and list(x.shape)[:2] == list(node.shape)[:2]
        and all(_constant(each)[-2:] == [2, 3] for each in axes)
    )
    convention, factors = attrs["coordinate_transformation_mode"], whole_factors(node)
    if attrs["mode"] == "nearest":
        repeats = convention == "asymmetric" and attrs["nearest_mode"] in ("floor", "simple")
        return is_ordinary and repeats and bool(factors)
    is_by_size = attrs["shape_calculation_mode"] == "sizes" or bool(factors)
    is_bilinear = attrs["mode"] == "linear_onnx" and convention in _CONVENTIONS
    return is_ordinary and is_bilinear and is_by_size


def _constant(x: ov.Output) -> list[float]:
    return x.get_node().data.tolist() if x.get_node().get_type_name() == "Constant" else []


def whole_factors(resize: ov.Node) -> list[int]:
    is_by_factors = resize.get_attributes()["shape_calculation_mode"] == "scales"
    factors = _constant(resize.input_value(1))[-2:] if is_by_factors else []
    return [] if any(factor % 1 for factor in factors) else list(map(int, factors))


def _winner_of(scores: ov.Output) -> ov.Output | None:
    """The class with the best score, if nothing else is made of them."""
    if len(readers(scores)) != 1 or scores.shape[1] < 2:
        return None
    (node,) = readers(scores)
    if node.get_type_name() == "TopK":
        attrs, is_one = node.get_attributes(), _constant(node.input_value(1)) == 1
        is_best = attrs["mode"] == "max" and attrs["axis"] == 1 and not readers(node.output(0))
        return node.output(1) if is_one and is_best else None
    if node.get_type_name() == "Split" and scores.shape[1] == 2 and node.output(0).shape[1] == 1:
        first, second = node.outputs()
        match readers(first):
            case [test] if test.get_type_name() == "Greater" and readers(second) == [test]:
                return test.output(0) if test.input_values() == [second, first] else None
    return None


def _converted(labels: ov.Output) -> ov.Output:
    following = readers(labels)
    is_converted = [node.get_type_name() for node in following] == ["Convert"]
    return following[0].output(0) if is_converted else labels


def _sides(resize: ov.Node, pixels: Value) -> list[ov.Node]:
    """Vectors as long as its output's height and width."""
    if factors := whole_factors(resize):
        sides = ops.multiply(ops.gather(ops.shape_of(pixels), [1, 2], 0), np.array(factors))
    else:
        sides = resize.input_value(1)
    last = sides.shape[0] - 1
    return [ops.broadcast(np.float32(0), ops.gather(sides, [at], 0)) for at in (last - 1, last)]
