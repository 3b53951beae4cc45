"""EXIF's eight orientations."""

import cv2
import numpy as np
from PIL import Image

_TAG = 0x0112
# For each: whether the upright picture is the stored one transposed, and the axes then reversed.
_TURNS = {
    2: (False, (1,)), 3: (False, (0, 1)), 4: (False, (0,)),
    5: (True, ()), 6: (True, (1,)), 7: (True, (0, 1)), 8: (True, (0,)),
}  # fmt: skip
_FLIP_CODES = {(0,): 0, (1,): 1, (0, 1): -1}


class Orientation:
    def __init__(self, image: Image.Image) -> None:
        self._transposes, self._reversed = _TURNS.get(image.getexif().get(_TAG, 1), (False, ()))
        self.size = image.size if self._transposes else image.size[::-1]  # upright, height first

    def upright(self, stored: np.ndarray) -> np.ndarray:
        """It may change `stored`."""
        pixels = cv2.transpose(stored) if self._transposes else stored
        return cv2.flip(pixels, _FLIP_CODES[self._reversed], pixels) if self._reversed else pixels

    def as_stored(self, upright: np.ndarray) -> np.ndarray:
        """A view."""
        view = np.flip(upright, self._reversed)
        return view.swapaxes(0, 1) if self._transposes else view
