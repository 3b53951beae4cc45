"""Padding."""

from collections.abc import Sequence

import numpy as np

from deploy.converter.graph import Graph
from deploy.converter.registry import lowers
from deploy.converter.tensor import END, Tensor
from deploy.errors import unsupported


def pad_axes(
    g: Graph, x: Tensor, pairs: Sequence[Sequence[int]], mode: str, value: float
) -> Tensor:
    """Pad each axis by its (before, after). A negative count crops."""
    for axis, (before, after) in enumerate(pairs):
        x = x.slice(axis, max(-before, 0), after if after < 0 else END)
    if 0 in x.shape:
        raise unsupported("padding an empty tensor")
    pairs = [(max(before, 0), max(after, 0)) for before, after in pairs]
    if mode in ("circular", "wrap"):
        for axis, (before, after) in enumerate(pairs):
            if before or after:
                x = x.take(np.arange(-before, x.dims[axis] + after) % x.dims[axis], axis)
        return x
    pads = [pair[0] for pair in pairs] + [pair[1] for pair in pairs]
    if not any(pads):
        return x
    onnx_mode = "edge" if mode == "replicate" else mode
    return g.Pad(x.cast("float32"), pads=pads, mode=onnx_mode, value=value).cast(x.dtype)


def _pairs(paddings: list[int]) -> list[list[int]]:
    return [paddings[i : i + 2] for i in range(0, len(paddings), 2)]


def _pad_spatial(
    g: Graph, x: Tensor, pairs: list[list[int]], mode: str, value: float, data_format: str
) -> Tensor:
    none = [[0, 0]]
    every = none + pairs + none if data_format.endswith("C") else none + none + pairs
    return pad_axes(g, x, every, mode, value)


@lowers("pad")
def pad(g: Graph, x: Tensor, pad_value: float = 0.0, *, paddings: list[int]) -> Tensor:
    return pad_axes(g, x, _pairs(paddings), "constant", pad_value)


@lowers("pad2d")
def pad2d(
    g: Graph,
    x: Tensor,
    paddings: list[int],
    *,
    mode: str = "constant",
    pad_value: float = 0.0,
    data_format: str = "NCHW",
) -> Tensor:
    return _pad_spatial(g, x, _pairs(paddings), mode, pad_value, data_format)


@lowers("pad3d")
def pad3d(
    g: Graph,
    x: Tensor,
    paddings: list[int],
    *,
    mode: str = "constant",
    pad_value: float = 0.0,
    data_format: str = "NCDHW",
) -> Tensor:
    return _pad_spatial(g, x, _pairs(paddings)[::-1], mode, pad_value, data_format)
