"""Convolutions and poolings, spelled so that every runtime reads them alike at every size."""

from typing import Any

from deploy.converter.graph import compose
from deploy.converter.graph.builder import Tensor

Attributes = dict[str, Any]


def convolve(op: str, operands: list[Tensor], attrs: Attributes) -> list[Tensor]:
    x, weights, *bias = operands
    if x.shape[1] is None and x.is_sized:
        # OpenVINO needs the channels fixed. Where a reshape has lost them, the weights tell.
        channels = weights.side(1) * attrs.get("group", 1) if op == "Conv" else weights.side(0)
        x = x.reshape(x.length(0), channels, *compose.sides_of(x)[2:])
    is_automatic = attrs.get("auto_pad", "NOTSET") != "NOTSET" and "output_shape" not in attrs
    if op == "ConvTranspose" and is_automatic:
        attrs = attrs | {"auto_pad": "NOTSET", "pads": _transposed_pads(weights.dims[2:], attrs)}
    return x.graph.apply(op, [x, weights, *bias], attrs)


def _transposed_pads(kernel: tuple[int, ...], attrs: Attributes) -> list[int]:
    """What `auto_pad` means, which OpenVINO ignores."""
    count = len(kernel)
    if attrs["auto_pad"] == "VALID":
        return [0] * 2 * count
    extra, strides = attrs.get("output_padding", [0] * count), attrs.get("strides", [1] * count)
    totals = [
        max(reach + extra[i] - strides[i], 0) for i, reach in enumerate(_reach(kernel, attrs))
    ]
    less, more = [total // 2 for total in totals], [total - total // 2 for total in totals]
    return less + more if attrs["auto_pad"] == "SAME_UPPER" else more + less


def _reach(kernel: tuple[int, ...], attrs: Attributes) -> list[int]:
    dilations = attrs.get("dilations", [1] * len(kernel))
    return [(side - 1) * gap + 1 for side, gap in zip(kernel, dilations, strict=True)]


def pool(op: str, x: Tensor, attrs: Attributes, outputs: int) -> list[Tensor]:
    g, source, window, count = x.graph, x, attrs, x.rank - 2
    if not attrs.get("ceil_mode") or attrs.get("auto_pad", "").startswith("SAME"):
        return g.apply(op, [x], attrs, outputs)
    pads, reach = attrs.get("pads", [0] * 2 * count), _reach(attrs["kernel_shape"], attrs)
    if attrs.get("count_include_pad") and any(pads):
        # OpenVINO would also count what the last window has past the padding.
        source = g.Pad(x, pads=[0, 0, *pads[:count], 0, 0, *pads[count:]])
        window = attrs | {"count_include_pad": 0, "pads": [0] * len(pads)}
    results = g.apply(op, [source], window, outputs)
    for i, stride in enumerate(attrs.get("strides", [1] * count)):
        # ONNX Runtime drops a last window that starts past the picture, and OpenVINO does not.
        if pads[count + i] + stride > reach[i]:
            windows = (x.length(2 + i) + (pads[i] + stride - 1)) / stride
            results = [y.slice(2 + i, 0, windows) for y in results]
    return results
