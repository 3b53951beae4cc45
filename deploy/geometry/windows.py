"""The windows of adaptive pooling, which cover a side and may overlap."""

import numpy as np


def adaptive_windows(side: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Where each starts, and where it ends."""
    return np.arange(count) * side // count, -(-np.arange(1, count + 1) * side // count)


def adaptive_means(side: int, count: int) -> np.ndarray:
    """[count, side]: each cell's weight in each window's mean."""
    starts, ends = (bounds[:, None] for bounds in adaptive_windows(side, count))
    cells = np.arange(side)
    return np.asarray(((starts <= cells) & (cells < ends)) / (ends - starts))
