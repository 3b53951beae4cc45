"""Padding."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from deploy.converter.graph import compose
from deploy.converter.graph.builder import END, Graph, Tensor
from deploy.converter.ops.registry import Sizes, lowers
from deploy.errors import unsupported

_MODES = {"replicate": "edge", "circular": "wrap"}


def pad_axes(
    g: Graph, x: Tensor, pairs: Sequence[Sequence[int | Tensor]], mode: str, value: float
) -> Tensor:
    """Pad each axis by its (before, after). A negative count crops."""
    mode, known = _MODES.get(mode, mode), [(0, 0)] * len(pairs)
    for axis, (before, after) in enumerate(pairs):
        if isinstance(before, Tensor) or isinstance(after, Tensor):
            x = _pad_computed(x, axis, g.vector([before]), g.vector([after]), mode, value)
        else:
            x = x.slice(axis, max(-before, 0), after if after < 0 else END)
            known[axis] = max(before, 0), max(after, 0)
    if 0 in x.shape:
        raise unsupported("padding an empty tensor")
    if mode == "wrap" or not x.is_float:  # Pad has no such mode, and takes floats
        for axis, pair in enumerate(known):
            x = _pad_one(x, axis, pair, mode, value) if any(pair) else x
        return x
    pads = [pair[0] for pair in known] + [pair[1] for pair in known]
    return g.Pad(x, pads=pads, mode=mode, value=value) if any(pads) else x


def _pad_computed(
    x: Tensor, axis: int, before: Tensor, after: Tensor, mode: str, value: float
) -> Tensor:
    """Opset 10's Pad has its counts as attributes, so gather the source of each position."""
    g, length = x.graph, x.length(axis)
    at = g.range(length + before + after) - before
    first, last = compose.maximum(-before, 0), length - 1 + compose.minimum(after, 0)
    if mode == "constant":
        pairs = [(0, int(each == axis)) for each in range(x.rank)]
        at = compose.where((at < first) | (at > last), length, at)
        return pad_axes(g, x, pairs, mode, value).take(at, axis)
    if mode == "edge":
        at = compose.minimum(compose.maximum(at, first), last)
    elif mode == "wrap":
        at = g.Mod(at - first, last - first + 1) + first
    elif mode == "reflect":
        period = compose.maximum((last - first) * 2, 1)
        at = g.Mod(at - first, period)
        at = compose.minimum(at, period - at) + first
    else:
        raise unsupported(f"the mode {mode}")
    return x.take(at, axis)


def _pad_one(x: Tensor, axis: int, pair: Sequence[int], mode: Any, value: float) -> Tensor:
    if mode != "constant":
        if x.shape[axis] is None:
            start, end = (x.graph.vector([count]) for count in pair)
            return _pad_computed(x, axis, start, end, mode, value)
        return x.take(np.pad(np.arange(x.side(axis)), pair, mode), axis)
    fill, sides = x.graph.tensor(value, x.dtype), compose.sides_of(x)
    before, after = (
        [compose.expand(fill, [*sides[:axis], count, *sides[axis + 1 :]])] if count else []
        for count in pair
    )
    return x.graph.concat([*before, x, *after], axis)


def _pairs(paddings: Sizes) -> list[Sizes]:
    return [paddings[i : i + 2] for i in range(0, len(paddings), 2)]


def _pad_spatial(
    g: Graph, x: Tensor, pairs: list[Sizes], mode: str, value: float, data_format: str
) -> Tensor:
    none: list[Sizes] = [[0, 0]]
    every = none + pairs + none if data_format.endswith("C") else none + none + pairs
    return pad_axes(g, x, every, mode, value)


@lowers("pad")
def pad(g: Graph, x: Tensor, pad_value: float = 0.0, *, paddings: Sizes) -> Tensor:
    return pad_axes(g, x, _pairs(paddings), "constant", pad_value)


@lowers("pad2d")
def pad2d(
    g: Graph,
    x: Tensor,
    paddings: Sizes,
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
    paddings: Sizes,
    *,
    mode: str = "constant",
    pad_value: float = 0.0,
    data_format: str = "NCDHW",
) -> Tensor:
    return _pad_spatial(g, x, _pairs(paddings)[::-1], mode, pad_value, data_format)
