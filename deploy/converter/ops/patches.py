"""Cutting a feature map into patches, and adding patches up to a feature map."""

import numpy as np

from deploy.converter.graph.builder import Graph
from deploy.converter.graph.tensor import Tensor
from deploy.converter.ops.padding import pad_axes
from deploy.converter.ops.registry import lowers
from deploy.errors import ModelError


def _cells(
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
    rows, columns = _cells(size, kernel_sizes, strides, paddings, dilations)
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
    rows, columns = _cells(output_sizes, kernel_sizes, strides, paddings, dilations)
    patches = x.reshape(-1, *kernel_sizes, rows.shape[1], columns.shape[1])
    y = patches.transpose(0, 1, 3, 2, 4).reshape(-1, rows.size, columns.size)
    y = pad_axes(g, y, [(0, 0), (0, 1), (0, 1)], "constant", 0.0)
    for i, cells in enumerate((rows, columns)):
        terms = _terms(cells.ravel() - paddings[i], output_sizes[i])
        y = g.ReduceSum(y.take(terms, 1 + i), axes=[2 + i], keepdims=0)
    return y.reshape(-1, x.side(1) // (len(rows) * len(columns)), *output_sizes)


def _terms(cells: np.ndarray, side: int) -> np.ndarray:
    """For each cell, the entries that land on it, filled up with the zero after the last entry."""
    lists = [np.flatnonzero(cells == cell) for cell in range(side)]
    most = max(1, *map(len, lists))
    return np.array([np.pad(x, (0, most - len(x)), constant_values=len(cells)) for x in lists])
