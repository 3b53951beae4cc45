"""What the rewrites that use our own kernels share, and the simplest: a direct convolution."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from deploy.backend.graph.editing import channels_first, channels_last, readers
from deploy.backend.kernels import packing
from deploy.backend.kernels.library import Library, kernel_of
from deploy.backend.openvino_api import Value, ov
from deploy.backend.rewrites.activations import Activation
from deploy.backend.rewrites.blocks import ConvolutionBlock, Layer, Slide, Window, layers_of


@dataclass
class Native:
    library: Library
    is_exact = True

    def variant_for(self, match: Any) -> Any:
        """Where it only ties with OpenVINO's, it still spares its neighbours a change of layout."""
        return True

    def more_bytes(self, match: Any, variant: Any) -> int:
        return 0

    def _panels(self, layer: Layer, rows: np.ndarray | None = None) -> Iterator[np.ndarray]:
        """`rows` is [depth, filters]. By default they go by window row, column, then channel."""
        convolution, levels = layer.convolution, layer.levels if rows is None else None
        panel, lanes = self.library.instructions.panel, self.library.instructions.lanes
        if rows is None:
            weights = convolution.stored if levels else convolution.weights
            rows = weights.transpose(2, 3, 1, 0).reshape(-1, layer.filters)
        if levels and convolution.scales is not None:
            # The bytes count from their zero, whose products the bias takes back.
            zeros = rows.sum(0) * convolution.scales.ravel() * levels.zero / levels.scale
            yield packing.byte_header(levels, convolution.bias - zeros, convolution.scales, lanes)
            yield from packing.byte_panels(rows, panel, lanes)
        else:
            yield from packing.panels(rows, convolution.bias, panel, lanes)

    def _operator(
        self,
        name: str,
        match: ConvolutionBlock,
        window: Window,
        inputs: Iterable[Value],
        weights: Iterable[np.ndarray],
        **own: int | Activation,
    ) -> ov.Node:
        x, *residual = map(channels_last, inputs)
        return self._node(
            name,
            [x, packing.constant(*weights), *residual],
            channels=match.layers[0].channels,
            filters=match.layers[-1].filters,
            activation=match.layers[-1].activation,
            after_residual=match.residual.activation if match.residual else Activation(),
            **window._asdict(),
            **{"of_bytes": bool(match.layers[-1].levels)} | own,
        )

    def _node(self, name: str, arguments: list[Value], **given: object) -> ov.Node:
        return channels_first(self.library.node(name, arguments, _attributes(given)))


def _attributes(given: dict[str, object]) -> dict[str, object]:
    flat: dict[str, object] = {}
    for name, value in given.items():
        if isinstance(value, Activation):
            flat[name] = value.kind
            flat |= {f"{name}_{x}": float(getattr(value, x)) for x in value._fields[1:]}
        elif isinstance(value, Slide):
            flat |= {f"{name}_{x}": number for x, number in value._asdict().items()}
        else:
            flat[name] = value
    return flat


class Direct(Native):
    title = "convolution{s} as one product"

    def find(self, graph: ov.Model) -> list[ConvolutionBlock]:
        return [
            ConvolutionBlock.with_residual(layer)
            for layer in layers_of(graph)
            if layer.window.down.dilation == layer.window.across.dilation == 1
        ]

    def apply(self, match: ConvolutionBlock, variant: object, *inputs: Value) -> ov.Node:
        (layer,) = match.layers
        return self._operator("Direct", match, layer.window, inputs, self._panels(layer))


class Perceptron(Native):
    title = "pair{s} of 1×1 convolutions fused"

    def find(self, graph: ov.Model) -> list[ConvolutionBlock]:
        """Only where the tensor between them is the widest, and so worth keeping in the cache."""
        pointwise = [layer for layer in layers_of(graph) if layer.convolution.is_pointwise]
        by_input = {layer.convolution.input: layer for layer in pointwise}
        return [
            ConvolutionBlock.with_residual(first, second)
            for first in pointwise
            if (second := by_input.get(first.output))
            and len(readers(first.output)) == 1
            and first.filters > max(first.channels, second.filters)
        ]

    def apply(self, match: ConvolutionBlock, variant: object, *inputs: Value) -> ov.Node:
        first, second = match.layers
        return self._operator(
            "Perceptron",
            match,
            first.window,
            inputs,
            [*self._panels(first), *self._panels(second)],
            expanded=first.filters,
            expands_bytes=bool(first.levels),
            after_expanding=first.activation,
        )


def before_kernels(graph: ov.Model) -> list[ov.Node]:
    """The nodes that feed one of our kernels, however far back. Channels last suits those."""
    feeding, nodes = set[str](), graph.get_ordered_ops()
    for node in reversed(nodes):
        if node.get_name() in feeding or kernel_of(node):
            feeding.update(x.get_node().get_name() for x in node.input_values())
    return [node for node in nodes if node.get_name() in feeding]
