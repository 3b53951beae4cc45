"""A 1×1 convolution commutes with a resize, so it can come before an enlargement.

A feature pyramid enlarges a map, joins it with a finer one, and mixes their channels. Mixed first,
the coarse map costs a quarter of the multiplications, and the joined one is never made.
"""

from dataclasses import dataclass

import numpy as np

from deploy.backend.graph.editing import readers
from deploy.backend.openvino_api import NodeFactory, Value, ops, ov
from deploy.backend.rewrites.blocks import Layer
from deploy.backend.rewrites.resampling import Resampling, is_plain_resize, whole_factors

_LEAST_CHANNELS = 32  # with fewer, the sum of the two parts costs what the products save


@dataclass
class Mixing:
    resize: Resampling
    layer: Layer

    @property
    def inputs(self) -> list[ov.Output]:
        return self.resize.inputs

    @property
    def end(self) -> ov.Output:
        return self.layer.output


class Upsampled:
    """Its nodes are OpenVINO's own, which the rewrites after it then take."""

    title = "convolution{s} moved before a resize"
    is_exact = True

    def find(self, graph: ov.Model) -> list[Mixing]:
        found = []
        for node in filter(is_plain_resize, graph.get_ordered_ops()):
            resize = Resampling.with_concatenation(node)
            is_worth_it = np.prod(whole_factors(node)) > 1 and node.shape[1] >= _LEAST_CHANNELS
            following = readers(resize.end) if is_worth_it and resize.joined else []
            mixers = [layer for layer in map(Layer.at, following) if layer and _mixes(layer)]
            if len(mixers) == len(following):
                found += [Mixing(resize, layer) for layer in mixers]
        return found

    def variant_for(self, match: Mixing) -> bool:
        return True

    def more_bytes(self, match: Mixing, variant: bool) -> int:
        return 0

    def apply(self, match: Mixing, variant: bool, *inputs: Value) -> ov.Node:
        (coarse, fine), layer, resize = inputs, match.layer, match.resize.node
        assert match.resize.joined
        order = 1 if match.resize.joined.get_index() else -1
        first = (coarse, fine)[::order][0].shape[1]
        for_coarse, for_fine = np.split(layer.convolution.weights, [first], 1)[::order]
        operands = [_mixed(coarse, for_coarse), *resize.input_values()[1:]]
        enlarged = NodeFactory().create("Interpolate", operands, resize.get_attributes())
        sums = ops.add(_mixed(fine, for_fine), layer.convolution.bias.reshape(1, -1, 1, 1).copy())
        return layer.activation.plain(ops.add(sums, enlarged))


def _mixes(layer: Layer) -> bool:
    return layer.convolution.is_pointwise and layer.convolution.scales is None


def _mixed(x: Value, weights: np.ndarray) -> ov.Node:
    return ops.convolution(x, weights.copy(), [1, 1], [0, 0], [0, 0], [1, 1])
