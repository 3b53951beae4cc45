"""A network that `deploy quantize` made, as float tensors between layers that know their ranges.

Our kernels round a layer's input as they read it, and only where the layer runs on integers. Every
other rounding of the file is left out, which only brings the answer nearer to the float model's.
"""

from typing import NamedTuple

import numpy as np

from deploy.backend.openvino_api import ov

_RANGE = "deploy.range"
# These give only values that they are given, or means of them.
_KEEPING_RANGE = {
    "AvgPool", "Concat", "Gather", "Interpolate", "MaxPool", "ReduceMean", "Reshape", "Slice",
    "Split", "Transpose", "VariadicSplit",
}  # fmt: skip


class Levels(NamedTuple):
    """x is rounded to the byte x * scale + zero."""

    scale: float
    zero: int


def without_rounding(graph: ov.Model) -> ov.Model | None:
    """A copy, or None if it was quantised another way. A MatMul keeps its integers."""
    copy = graph.clone()
    roundings = [x for x in copy.get_ordered_ops() if x.get_type_name() == "FakeQuantize"]
    if not all(map(_own_range, roundings)):
        return None
    for node in copy.get_ordered_ops():
        if node.get_type_name() == "Convolution" and (span := _range_of(node.input_value(0))):
            node.get_rt_info()[_RANGE] = "{!r} {!r}".format(*span)
    for rounding in roundings:
        for reader in rounding.output(0).get_target_inputs():
            if reader.get_node().get_type_name() != "MatMul":
                reader.replace_source_output(rounding.input_value(0))
    return copy


def levels_of(convolution: ov.Node) -> Levels | None:
    if _RANGE not in convolution.get_rt_info():
        return None
    low, high = map(float, convolution.get_rt_info()[_RANGE].astype(str).split())
    low, high = min(low, 0), max(high, 0)
    return Levels(255 / (high - low), round(-low * 255 / (high - low))) if high > low else None


def integers_of(weights: ov.Output) -> tuple[np.ndarray, np.ndarray] | None:
    """Weights that are bytes times a scale for each filter: those two."""
    product = weights.get_node()
    if product.get_type_name() != "Multiply":
        return None
    converting, scales = (x.get_node() for x in product.input_values())
    if (converting.get_type_name(), scales.get_type_name()) != ("Convert", "Constant"):
        return None
    whole = converting.input_value(0).get_node()
    is_bytes = whole.get_type_name() == "Constant" and whole.get_element_type() == ov.Type.i8
    if not is_bytes or scales.data.shape != (len(whole.data), *[1] * (whole.data.ndim - 1)):
        return None
    return whole.data, scales.data


def _own_range(rounding: ov.Node) -> tuple[float, float] | None:
    limits = [x.get_node() for x in rounding.input_values()[1:]]
    if any(x.get_type_name() != "Constant" for x in limits):
        return None
    low, high, *out = (x.data for x in limits)
    keeps_scale = all(map(np.array_equal, (low, high), out))
    return (float(low.min()), float(high.max())) if keeps_scale else None


def _range_of(x: ov.Output) -> tuple[float, float] | None:
    node, kind = x.get_node(), x.get_node().get_type_name()
    if kind == "FakeQuantize":
        return _own_range(node)
    if kind not in _KEEPING_RANGE:
        return None
    spans = [_range_of(each) for each in node.input_values()[: None if kind == "Concat" else 1]]
    known = [span for span in spans if span]
    return (min(x[0] for x in known), max(x[1] for x in known)) if known == spans else None
