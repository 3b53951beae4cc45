"""Where each heat map peaks, finer than its cells. Positions are x, y."""

import cv2
import numpy as np

_LEAST_HEAT = 1e-10


def peaks(maps: np.ndarray, is_dark: bool) -> tuple[np.ndarray, np.ndarray]:
    """Positions and heights, for [joints, rows, columns]."""
    flat = maps.reshape(len(maps), -1)
    heights = flat.max(1)
    ys, xs = np.divmod(flat.argmax(1) * (heights > 0), maps.shape[2])
    shift = _to_fitted_top if is_dark else _towards_higher_neighbour
    cells = zip(maps, xs.tolist(), ys.tolist(), strict=True)
    return np.column_stack([xs, ys]) + [shift(*cell) for cell in cells], heights


def _towards_higher_neighbour(heat: np.ndarray, x: int, y: int) -> np.ndarray:
    if not (1 < x < heat.shape[1] - 1 and 1 < y < heat.shape[0] - 1):
        return np.zeros(2)
    return np.sign([heat[y, x + 1] - heat[y, x - 1], heat[y + 1, x] - heat[y - 1, x]]) / 4


def _to_fitted_top(heat: np.ndarray, x: int, y: int) -> np.ndarray:
    """DARK: one step of Newton's method on the logarithm of the blurred map."""
    if not (1 < x < heat.shape[1] - 2 and 1 < y < heat.shape[0] - 2):
        return np.zeros(2)
    blurred = cv2.GaussianBlur(heat.astype(float), (3, 3), 0, borderType=cv2.BORDER_CONSTANT)
    if (top := blurred.max()) == 0:
        return np.zeros(2)
    around = blurred[y - 2 : y + 3, x - 2 : x + 3] * (heat[y, x] / top)
    slopes = np.gradient(np.log(np.maximum(around, _LEAST_HEAT)))[::-1]
    curvature = np.array([[each[2, 2] for each in np.gradient(slope)[::-1]] for slope in slopes])
    if not np.linalg.det(curvature):
        return np.zeros(2)
    return -np.linalg.solve(curvature, [slope[2, 2] for slope in slopes])
