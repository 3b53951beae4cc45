"""Whether a scene has changed enough to be worth a run of the network."""

import cv2
import numpy as np

from deploy.media.pictures.decoding import Pixels

_CELLS = 160  # along the longer side
_LEAST_CHANGE, _LEAST_CELLS = 12, 2  # grey levels of a cell's mean, which averages noise away


class Motion:
    """It compares with the last frame that it let through, so that slow movement adds up."""

    def __init__(self, look_again: float = 2.0) -> None:
        self._look_again = look_again
        self._last: tuple[np.ndarray, float] | None = None

    def is_due(self, image: Pixels, time: float) -> bool:
        """True if something moved, or if `look_again` seconds have passed."""
        cells = _cells(image)
        if self._last and self._last[0].shape == cells.shape:
            changed = np.count_nonzero((cv2.absdiff(cells, self._last[0]) > _LEAST_CHANGE).any(2))
            if changed < _LEAST_CELLS and 0 <= time - self._last[1] < self._look_again:
                return False
        self._last = cells, time
        return True


def _cells(image: Pixels) -> np.ndarray:
    """Sampling first is several times as quick as a mean of every pixel."""
    columns, rows = (max(1, side * _CELLS // max(image.shape[:2])) for side in image.shape[1::-1])
    return cv2.resize(cv2.resize(image, (2 * columns, 2 * rows)), (columns, rows))
