"""Convolutions (plain, transposed and deformable), and the patches that they slide over."""

import math

import numpy as np

from deploy.converter.graph.builder import Graph, Tensor
from deploy.converter.ops.layout import channels_first, explicit_pads, in_layout
from deploy.converter.ops.padding import pad_axes
from deploy.converter.ops.registry import lowers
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
    if x.shape[1] != w.dims[1] * groups:
        wanted = counted(w.dims[1] * groups, "channel")
        raise ModelError(f"it takes {wanted}, but got {x.shape[1]}")
    if min(strides) < 1:
        raise ModelError(f"its strides, {strides}, are not valid")
    pads = explicit_pads(x, w.dims[2:], strides, paddings, padding_algorithm)
    dilations = [1, 1] if padding_algorithm == "SAME" else dilations
    y = g.Conv(
        x, w, kernel_shape=w.dims[2:], strides=strides, pads=pads, dilations=dilations, group=groups
    )
    return in_layout(y, data_format)


def _by_computed_filters(x: Tensor, w: Tensor) -> Tensor:
    """SOLOv2 has a filter for each object. OpenVINO's convolutions need their number fixed."""
    n, channels, height, width = x.dims
    return (w.squeeze(2, 3) @ x.reshape(n, channels, -1)).reshape(n, -1, height, width)


@lowers("conv2d_transpose", "depthwise_conv2d_transpose")
def conv2d_transpose(
    g: Graph,
    x: Tensor,
    w: Tensor,
    output_size: list[int] | None = None,
    *,
    strides: list[int],
    paddings: list[int],
    dilations: list[int],
    output_padding: list[int] | None = None,
    groups: int = 1,
    padding_algorithm: str = "EXPLICIT",
    data_format: str = "NCHW",
) -> Tensor:
    x = channels_first(x, data_format)
    pads = explicit_pads(x, w.dims[2:], strides, paddings, padding_algorithm)
    dilations = [1, 1] if padding_algorithm == "SAME" else dilations
    if output_size:
        reach = np.multiply(dilations, np.subtract(w.dims[2:], 1)) + 1
        least = np.subtract(x.shape[2:], 1) * strides + reach - pads[:2] - pads[2:]  # type: ignore[arg-type]
        output_padding = (output_size - least).tolist()
    y = g.ConvTranspose(
        x,
        w,
        kernel_shape=w.dims[2:],
        strides=strides,
        pads=pads,
        dilations=dilations,
        group=groups,
        output_padding=output_padding or [0, 0],
    )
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
    (n, channels, height, width), (rows, columns), kernel = x.dims, offset.dims[2:], w.dims[2:]
    parts, taps = n * deformable_groups, math.prod(kernel)

    def by_patch(per_tap: Tensor) -> Tensor:
        return per_tap.reshape(parts, *kernel, rows, columns).transpose(0, 3, 1, 4, 2)

    shifts = offset.reshape(parts, taps, 2, rows * columns)
    row, tap_y, column, tap_x = np.ogrid[:rows, : kernel[0], :columns, : kernel[1]]
    ys = by_patch(shifts[:, :, 0]) + (row * strides[0] + tap_y * dilations[0] - paddings[0])
    xs = by_patch(shifts[:, :, 1]) + (column * strides[1] + tap_x * dilations[1] - paddings[1])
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
    size: list[int], kernel: list[int], strides: list[int], pads: list[int], dilations: list[int]
) -> list[np.ndarray]:
    """For the rows and the columns: the padded cell under each [tap, patch]."""
    tables = []
    for i, side in enumerate(size):
        taps = np.arange(kernel[i]) * dilations[i]
        starts = np.arange(0, side + pads[i] + pads[i + 2] - taps[-1], strides[i])
        if not starts.size:
            raise ModelError(f"{size[0]}×{size[1]} is too small for its patches")
        tables.append(taps[:, None] + starts)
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
    size = [x.side(2), x.side(3)]
    rows, columns = _patch_cells(size, kernel_sizes, strides, paddings, dilations)
    padded = pad_axes(g, x, [(0, 0), (0, 0), paddings[0::2], paddings[1::2]], "constant", 0.0)
    picked = padded.take(rows.ravel(), 2).take(columns.ravel(), 3)
    patches = picked.reshape(-1, *rows.shape, *columns.shape).transpose(0, 1, 3, 2, 4)
    taps, count = (rows.shape[i] * columns.shape[i] for i in range(2))
    return patches.reshape(-1, x.side(1) * taps, count)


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
    rows, columns = _patch_cells(output_sizes, kernel_sizes, strides, paddings, dilations)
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
