"""Where a pooling's windows lie. Adaptive ones cover a side, and may overlap."""

import numpy as np


def adaptive_windows(side: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Where each starts, and where it ends."""
    return np.arange(count) * side // count, -(-np.arange(1, count + 1) * side // count)


def adaptive_means(side: int, count: int) -> np.ndarray:
    """[count, side]: each cell's weight in each window's mean."""
    starts, ends = (bounds[:, None] for bounds in adaptive_windows(side, count))
    cells = np.arange(side)
    return np.asarray(((starts <= cells) & (cells < ends)) / (ends - starts))


def overhang(side: int | None, span: int, stride: int, ceil_mode: bool) -> int:
    """How far a pooling's last window reaches past the padding; for an open side, at most.

    `span` is the window less the padding. Paddle gives one output even where the window is larger
    than the picture, by under a stride.
    """
    if side is None:
        slack = (stride - 1) * ceil_mode
        return max(slack, min(span - 1, slack + stride - 1))
    return max((span - side) % stride * ceil_mode, span - side)
