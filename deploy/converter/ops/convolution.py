"""Convolutions (plain, transposed and deformable), and the patches that they slide over."""

import math
from functools import partial
from typing import Any

import numpy as np

from deploy.converter.graph import compose
from deploy.converter.graph.builder import Graph, Tensor
from deploy.converter.ops.layout import (
    can_pad_itself,
    channels_first,
    explicit_pads,
    in_layout,
    padded_as_same,
    same_pads,
)
from deploy.converter.ops.padding import pad_axes
from deploy.converter.ops.registry import Sizes, lowers
from deploy.converter.ops.sampling import sample
from deploy.errors import ModelError, unsupported
from deploy.support.wording import counted


@lowers("conv2d", "depthwise_conv2d")
def conv2d(
    g: Graph,
    x: Tensor,
    w: Tensor,
    *,
    strides: list[int],
    paddings: list[int],
    dilations: list[int],
    groups: int = 1,
    padding_algorithm: str = "EXPLICIT",
    data_format: str = "NCHW",
) -> Tensor:
    x = channels_first(x, data_format)
    if not w.is_static:
        if (w.shape[2:], strides, groups) != ((1, 1), [1, 1], 1) or any(paddings):
            raise unsupported("a number of filters that depends on the data, unless they are 1×1,")
        return in_layout(_by_computed_filters(x, w), data_format)
    x = _with_channels(x, w.dims[1] * groups)
    if x.shape[1] != w.dims[1] * groups:
        wanted = counted(w.dims[1] * groups, "channel")
        raise ModelError(f"it takes {wanted}, but got {x.shape[1]}")
    if min(strides) < 1:
        raise ModelError(f"its strides, {strides}, are not valid")
    kernel = w.dims[2:]
    pads = explicit_pads(x, kernel, strides, paddings, padding_algorithm)
    dilations = [1, 1] if padding_algorithm == "SAME" else dilations
    padding: dict[str, Any] = {"pads": pads or [0] * 4}
    if pads is None and can_pad_itself(kernel, strides):
        padding = {"auto_pad": "SAME_UPPER"}
    elif pads is None:
        x = padded_as_same(x, kernel, strides, 0.0)
    else:
        spans = [(kernel[i] - 1) * dilations[i] + 1 - pads[i] - pads[i + 2] for i in range(2)]
        x = _filling_one_window(x, spans, strides)
    y = g.Conv(
        x, w, kernel_shape=kernel, strides=strides, dilations=dilations, group=groups, **padding
    )
    return in_layout(y, data_format)


def _filling_one_window(x: Tensor, spans: list[int], strides: list[int]) -> Tensor:
    """Paddle adds zeros to a picture that is smaller than the window by under a stride."""
    g, added = x.graph, []
    for side, span, stride in zip(x.shape[2:], spans, strides, strict=True):
        added.append(max(min(span - (side or 1), stride - 1), 0))
    if not any(added):
        return x
    y = g.Pad(x, pads=[0] * 6 + added)
    least = [span if count else 0 for span, count in zip(spans, added, strict=True)]
    for axis in (2, 3):
        if x.shape[axis] is None and least[axis - 2]:
            y = y.slice(axis, 0, compose.maximum(x.length(axis), least[axis - 2]))
    if x.is_sized and not x.is_static:
        g.stands_for("pad_to", [x], y, least=least, most_added=added)
    return y


def _with_channels(x: Tensor, count: int) -> Tensor:
    """Where a reshape has lost their number, the weights tell it: Paddle takes no other."""
    return x.reshape(None, count, None, None) if x.shape[1] is None and x.is_sized else x


def _by_computed_filters(x: Tensor, w: Tensor) -> Tensor:
    """SOLOv2 has a filter for each object. OpenVINO's convolutions need their number fixed."""
    n, channels, height, width = compose.sides_of(x)
    return (w.squeeze(2, 3) @ x.reshape(n, channels, -1)).reshape(n, -1, height, width)


@lowers("conv2d_transpose", "depthwise_conv2d_transpose")
def conv2d_transpose(
    g: Graph,
    x: Tensor,
    w: Tensor,
    output_size: Sizes | None = None,
    *,
    strides: list[int],
    paddings: list[int],
    dilations: list[int],
    output_padding: list[int] | None = None,
    groups: int = 1,
    padding_algorithm: str = "EXPLICIT",
    data_format: str = "NCHW",
) -> Tensor:
    x, kernel = _with_channels(channels_first(x, data_format), w.side(0)), w.dims[2:]
    pads = explicit_pads(x, kernel, strides, paddings, padding_algorithm)
    dilations = [1, 1] if padding_algorithm == "SAME" else dilations
    convolve = partial(
        g.ConvTranspose, x, w, kernel_shape=kernel, strides=strides, dilations=dilations
    )
    starts, ends, extra = [], [], []
    for i, axis in enumerate((2, 3)):
        before, after = pads[i::2] if pads else same_pads(x, axis, kernel[i], strides[i])
        least = (x.length(axis) - 1) * strides[i] + dilations[i] * (kernel[i] - 1) + 1 - after
        added = g.vector([(output_padding or [0, 0])[i]])
        extra.append(g.vector([output_size[i]]) + before - least if output_size else added)
        starts.append(before)
        ends.append(least + extra[i])
    if pads and (known := g.vector(extra).value) is not None:
        y = convolve(pads=pads, group=groups, output_padding=known.tolist())
    else:  # the most that may be asked for, cut to size
        y = convolve(group=groups, output_padding=[stride - 1 for stride in strides])
        y = y.slice(2, starts[0], ends[0]).slice(3, starts[1], ends[1])
    return in_layout(y, data_format)


@lowers("deformable_conv")
def deformable_conv(
    g: Graph,
    x: Tensor,
    offset: Tensor,
    w: Tensor,
    mask: Tensor | None = None,
    *,
    strides: list[int],
    paddings: list[int],
    dilations: list[int],
    groups: int = 1,
    deformable_groups: int = 1,
) -> Tensor:
    """Sample every tap into a picture with a patch for each output, and convolve patch by patch."""
    n, channels, kernel = x.side(0), x.side(1), w.dims[2:]
    (height, width), (rows, columns) = (compose.sides_of(each)[2:] for each in (x, offset))
    parts, taps = n * deformable_groups, math.prod(kernel)

    def by_patch(per_tap: Tensor) -> Tensor:
        return per_tap.reshape(parts, *kernel, rows, columns).transpose(0, 3, 1, 4, 2)

    shifts = offset.reshape(parts, taps, 2, rows * columns)
    down, across = (
        g.positions(offset, 2 + i).cast("float32").unsqueeze(1) * strides[i]
        + (np.arange(kernel[i]) * dilations[i] - paddings[i])
        for i in range(2)
    )
    ys = by_patch(shifts[:, :, 0]) + down.unsqueeze(2, 3)
    xs = by_patch(shifts[:, :, 1]) + across.unsqueeze(0, 1)
    planes = x.reshape(parts, channels // deformable_groups, height, width)
    patches = sample(planes, ys.reshape(parts, -1), xs.reshape(parts, -1))
    if mask is not None:
        patches = patches * by_patch(mask).reshape(parts, 1, -1)
    patches = patches.reshape(n, channels, rows * kernel[0], columns * kernel[1])

    y = g.Conv(patches, w, kernel_shape=kernel, strides=kernel, group=groups)
    g.stands_for(
        "deformable_conv",
        [x, offset, w, *([mask] if mask else [])],
        y,
        strides=strides,
        paddings=paddings,
        dilations=dilations,
        groups=groups,
        deformable_groups=deformable_groups,
    )
    return y


def _patch_cells(
    size: list[Tensor], kernel: list[int], strides: list[int], pads: list[int], dilations: list[int]
) -> list[Tensor]:
    """For the rows and the columns: the padded cell under each [tap, patch]."""
    tables = []
    for i, side in enumerate(size):
        taps = np.arange(kernel[i]) * dilations[i]
        room = side + int(pads[i] + pads[i + 2] - taps[-1])
        if room.value is not None and room.value.item() < 1:
            raise ModelError(f"a side of {side.constant.item()} is too small for its patches")
        tables.append(side.graph.range((room - 1) / strides[i] + 1) * strides[i] + taps[:, None])
    return tables


@lowers("unfold")
def unfold(
    g: Graph,
    x: Tensor,
    *,
    kernel_sizes: list[int],
    strides: list[int],
    paddings: list[int],
    dilations: list[int],
) -> Tensor:
    size = [x.length(2), x.length(3)]
    rows, columns = _patch_cells(size, kernel_sizes, strides, paddings, dilations)
    padded = pad_axes(g, x, [(0, 0), (0, 0), paddings[0::2], paddings[1::2]], "constant", 0.0)
    picked = padded.take(rows.reshape(-1), 2).take(columns.reshape(-1), 3)
    (high, down), (wide, across) = compose.sides_of(rows), compose.sides_of(columns)
    patches = picked.reshape(-1, high, down, wide, across).transpose(0, 1, 3, 2, 4)
    return patches.reshape(-1, x.side(1) * high * wide, down * across)


@lowers("fold")
def fold(
    g: Graph,
    x: Tensor,
    *,
    output_sizes: list[int],
    kernel_sizes: list[int],
    strides: list[int],
    paddings: list[int],
    dilations: list[int],
) -> Tensor:
    size = [g.vector([side]) for side in output_sizes]
    tables = _patch_cells(size, kernel_sizes, strides, paddings, dilations)
    rows, columns = (table.constant for table in tables)
    patches = x.reshape(-1, *kernel_sizes, rows.shape[1], columns.shape[1])
    y = patches.transpose(0, 1, 3, 2, 4).reshape(-1, rows.size, columns.size)
    y = pad_axes(g, y, [(0, 0), (0, 1), (0, 1)], "constant", 0.0)
    for i, cells in enumerate((rows, columns)):
        terms = _entries_by_cell(cells.ravel() - paddings[i], output_sizes[i])
        y = g.ReduceSum(y.take(terms, 1 + i), axes=[2 + i], keepdims=0)
    return y.reshape(-1, x.side(1) // (len(rows) * len(columns)), *output_sizes)


def _entries_by_cell(cells: np.ndarray, side: int) -> np.ndarray:
    """For each cell, the entries that land on it, filled up with the zero after the last entry."""
    lists = [np.flatnonzero(cells == cell) for cell in range(side)]
    most = max(1, *map(len, lists))
    return np.array([np.pad(x, (0, most - len(x)), constant_values=len(cells)) for x in lists])
