"""Weights, in the order in which the kernels read them."""

from collections.abc import Iterator

import numpy as np

from deploy.backend.openvino_api import ops, ov


def panels(weights: np.ndarray, bias: np.ndarray, width: int, lanes: int) -> Iterator[np.ndarray]:
    """The biases, then [depth, filters] weights by `width` filters, each padded to vectors."""
    yield _padded(bias[None], lanes)
    for first in range(0, len(bias), width):
        yield _padded(weights[:, first : first + width], lanes)


def by_vector(weights: np.ndarray, bias: np.ndarray, lanes: int) -> Iterator[np.ndarray]:
    """For each vector of channels, its biases and then its [depth, channels] weights."""
    both = _padded(np.vstack([bias, weights]), lanes)
    yield both.reshape(len(both), -1, lanes).transpose(1, 0, 2)


def constant(*parts: np.ndarray) -> ov.Node:
    """One after another, in memory that OpenVINO has aligned."""
    tensor, start = ov.Tensor(ov.Type.f32, [sum(part.size for part in parts)]), 0
    for part in parts:
        tensor.data[start : start + part.size].reshape(part.shape)[:] = part
        start += part.size
    return ops.constant(tensor, shared_memory=True)


def _padded(columns: np.ndarray, lanes: int) -> np.ndarray:
    missing = -columns.shape[1] % lanes
    return np.pad(columns, ((0, 0), (0, missing))) if missing else columns
