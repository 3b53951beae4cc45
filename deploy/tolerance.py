"""How far one tensor is from another."""

import numpy as np


def tensor_error(ours: np.ndarray, theirs: np.ndarray, least: float = 1e-6) -> float:
    """The largest error against the largest value; for whole numbers, the share that differ."""
    if ours.size != theirs.size:
        return np.inf
    ours, theirs = ours.ravel(), theirs.ravel()
    if theirs.dtype.kind != "f":
        return float(np.mean(ours != theirs)) if ours.size else 0.0
    with np.errstate(invalid="ignore"):
        gaps = np.where(
            (ours == theirs) | (np.isnan(ours) & np.isnan(theirs)), 0, np.abs(ours - theirs)
        )
    largest = np.abs(theirs[np.isfinite(theirs)]).max(initial=least)
    return float(np.nan_to_num(gaps.max(initial=0) / largest, nan=np.inf, posinf=np.inf))
