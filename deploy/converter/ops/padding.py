"""Padding."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from deploy.converter.graph import compose
from deploy.converter.graph.builder import END, Graph, Tensor
from deploy.converter.ops.registry import lowers
from deploy.errors import unsupported

_MODES = {"replicate": "edge", "circular": "wrap"}


def pad_axes(
    g: Graph, x: Tensor, pairs: Sequence[Sequence[int]], mode: str, value: float
) -> Tensor:
    """Pad each axis by its (before, after). A negative count crops."""
    for axis, (before, after) in enumerate(pairs):
        x = x.slice(axis, max(-before, 0), after if after < 0 else END)
    if 0 in x.shape:
        raise unsupported("padding an empty tensor")
    pairs = [(max(before, 0), max(after, 0)) for before, after in pairs]
    if mode in ("circular", "wrap") or not x.is_float:  # Pad has no such mode, and takes floats
        for axis, pair in enumerate(pairs):
            x = _pad_one(x, axis, pair, _MODES.get(mode, mode), value) if any(pair) else x
        return x
    pads = [pair[0] for pair in pairs] + [pair[1] for pair in pairs]
    if not any(pads):
        return x
    return g.Pad(x, pads=pads, mode=_MODES.get(mode, mode), value=value)


def _pad_one(x: Tensor, axis: int, pair: Sequence[int], mode: Any, value: float) -> Tensor:
    if mode != "constant":
        return x.take(np.pad(np.arange(x.side(axis)), pair, mode), axis)
    fill, sides = x.graph.tensor(value, x.dtype), compose.sides_of(x)
    before, after = (
        [compose.expand(fill, [*sides[:axis], count, *sides[axis + 1 :]])] if count else []
        for count in pair
    )
    return x.graph.concat([*before, x, *after], axis)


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
