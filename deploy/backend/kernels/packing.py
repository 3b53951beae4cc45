"""Weights, in the order in which the kernels read them."""

from collections.abc import Iterator

import numpy as np

from deploy.backend.graph.quantised import Levels
from deploy.backend.openvino_api import ops, ov

_LINE_FLOATS = 16  # as in source/layers.hpp


def panels(weights: np.ndarray, bias: np.ndarray, width: int, lanes: int) -> Iterator[np.ndarray]:
    """The biases, then [depth, filters] weights by `width` filters, each padded to vectors."""
    yield _padded(bias[None], lanes)
    for first in range(0, len(bias), width):
        yield _padded(weights[:, first : first + width], lanes)


def byte_panels(weights: np.ndarray, width: int, lanes: int) -> Iterator[np.ndarray]:
    """[depth, filters] bytes by `width` filters, with four of the depth to each 32 bits."""
    fours = np.pad(weights, ((0, -len(weights) % 4), (0, -weights.shape[1] % lanes)))
    fours = fours.reshape(-1, 4, fours.shape[1]).transpose(0, 2, 1)
    for first in range(0, fours.shape[1], width):
        yield np.ascontiguousarray(fours[:, first : first + width]).ravel().view(np.int32)


def paired_panels(weights: np.ndarray, width: int, lanes: int) -> Iterator[np.ndarray]:
    """[filters, channels, taps] bytes as [pair of channels][tap][filter][2], by `width` filters."""
    filters, channels, taps = weights.shape
    padded = np.pad(weights, ((0, -filters % lanes), (0, -channels % (2 * lanes)), (0, 0)))
    pairs = padded.reshape(len(padded), -1, 2, lanes, taps).transpose(1, 3, 4, 0, 2)
    for first in range(0, len(padded), width):
        yield np.ascontiguousarray(pairs[..., first : first + width, :]).ravel().view(np.int32)


def byte_header(levels: Levels, bias: np.ndarray, scales: np.ndarray, lanes: int) -> np.ndarray:
    """What comes before such panels."""
    line = np.pad(np.array(levels), (0, _LINE_FLOATS - len(levels)))
    rows = _padded(np.stack([bias, scales.ravel() / levels.scale]), lanes)
    return np.concatenate([line, rows.ravel()], dtype=np.float32)


def by_vector(weights: np.ndarray, bias: np.ndarray, lanes: int) -> Iterator[np.ndarray]:
    """For each vector of channels, its biases and then its [depth, channels] weights."""
    both = _padded(np.vstack([bias, weights]), lanes)
    yield both.reshape(len(both), -1, lanes).transpose(1, 0, 2)


def constant(*parts: np.ndarray) -> ov.Node:
    """One after another, in memory that OpenVINO has aligned.

    As integers if some are: OpenVINO zeroes a float constant's values where they look subnormal.
    """
    has_integers = any(part.dtype == np.int32 for part in parts)
    kind, start = ov.Type.i32 if has_integers else ov.Type.f32, 0
    tensor = ov.Tensor(kind, [sum(part.size for part in parts)])
    for part in parts:
        bits = tensor.data.view(np.int32 if part.dtype == np.int32 else np.float32)
        bits[start : start + part.size].reshape(part.shape)[:] = part
        start += part.size
    return ops.constant(tensor, shared_memory=True)


def _padded(columns: np.ndarray, lanes: int) -> np.ndarray:
    missing = -columns.shape[1] % lanes
    return np.pad(columns, ((0, 0), (0, missing))) if missing else columns
