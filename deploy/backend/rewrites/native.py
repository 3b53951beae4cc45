"""What the rewrites that use our own kernels share, and the simplest: a direct convolution."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from deploy.backend.graph.editing import channels_first, channels_last
from deploy.backend.kernels import packing
from deploy.backend.kernels.library import Library
from deploy.backend.openvino_api import Value, ov
from deploy.backend.rewrites.activations import Activation
from deploy.backend.rewrites.blocks import ConvolutionBlock, Layer, Window, layers_of

_LARGEST_WINDOW = 15  # as in source/operators.cpp


@dataclass
class Native:
    library: Library
    # A layer that only ties is taken too, since it spares its neighbours a change of layout.
    most_time = 1.07

    def weight_bytes(self, match: ConvolutionBlock, variant: Any) -> tuple[int, int]:
        return match.weight_bytes, match.weight_bytes

    def peak_bytes(self, match: ConvolutionBlock, variant: Any) -> int:
        before, after = self.weight_bytes(match, variant)
        return 2 * (after - before)  # with a copy, while they are packed

    def _panels(self, layer: Layer, rows: np.ndarray | None = None) -> Iterator[np.ndarray]:
        """`rows` is [depth, filters]. By default they go by window row, column, then channel."""
        if rows is None:
            rows = layer.convolution.weights.transpose(2, 3, 1, 0).reshape(-1, layer.filters)
        instructions = self.library.instructions
        return packing.panels(rows, layer.convolution.bias, instructions.panel, instructions.lanes)

    def _operator(
        self,
        name: str,
        match: ConvolutionBlock,
        window: Window,
        inputs: Iterable[Value],
        weights: Iterable[np.ndarray],
        **own: int | Activation,
    ) -> ov.Node:
        _, filters, height, width = match.end.shape
        given = window._asdict() | own | {"filters": filters, "height": height, "width": width}
        given["activation"] = match.layers[-1].activation
        given["after_residual"] = match.residual.activation if match.residual else Activation()
        x, *residual = map(channels_last, inputs)
        arguments = [x, packing.constant(*weights), *residual]
        return channels_first(self.library.factory.create(name, arguments, _attributes(given)))


def _attributes(given: dict[str, int | Activation]) -> dict[str, object]:
    flat: dict[str, object] = {}
    for name, value in given.items():
        if isinstance(value, Activation):
            flat[name] = value.kind
            flat |= {f"{name}_{x}": float(getattr(value, x)) for x in ("low", "high", "slope")}
        else:
            flat[name] = value
    return flat


class Direct(Native):
    title = "convolution{s} as one product"

    def find(self, graph: ov.Model) -> list[ConvolutionBlock]:
        return [
            ConvolutionBlock.with_residual(layer)
            for layer in layers_of(graph)
            if layer.window.dilation == 1 and max(layer.window[:2]) <= _LARGEST_WINDOW
        ]

    def variants(self, match: ConvolutionBlock) -> list[str]:
        return ["direct"]

    def apply(self, match: ConvolutionBlock, variant: str, *inputs: Value) -> ov.Node:
        (layer,) = match.layers
        return self._operator("DeployDirect", match, layer.window, inputs, self._panels(layer))
