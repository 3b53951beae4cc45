"""Any other dense convolution, as one product with its activation and residual."""

from deploy.backend.openvino_api import Value, ov
from deploy.backend.rewrites.chains import Chain, layers_of
from deploy.backend.rewrites.native import Native

_LARGEST_WINDOW = 15  # as in source/operators.cpp


class Direct(Native):
    title = "convolutions as one product"

    def find(self, graph: ov.Model) -> list[Chain]:
        return [
            Chain.with_residual(layer)
            for layer in layers_of(graph)
            if layer.window.dilation == 1 and max(layer.window[:2]) <= _LARGEST_WINDOW
        ]

    def variants(self, site: Chain) -> list[str]:
        return ["direct"]

    def apply(self, site: Chain, variant: str, *inputs: Value) -> ov.Node:
        (layer,) = site.layers
        return self._operator("DeployDirect", site, layer.window, inputs, self._panels(layer))
