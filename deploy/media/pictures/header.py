"""What a picture's file says of itself: its EXIF orientation, and its pages."""

from collections.abc import Iterator
from itertools import count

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

# TIFF's tags.
_SUBFILE_TYPE, _THUMBNAIL_OR_MASK = 254, 0b101
_OLD_SUBFILE_TYPE, _OLD_THUMBNAIL = 255, 2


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


def has_pages(image: Image.Image) -> bool:
    """A phone's JPEG holds previews, which are no pages."""
    if image.format == "MPO" or not getattr(image, "is_animated", False):
        return False
    place, pages = image.tell(), turn_pages(image)
    try:
        return next(pages, None) is not None and next(pages, None) is not None
    finally:
        image.seek(place)


def turn_to_first_page(image: Image.Image) -> None:
    """Of a file just opened, whose thumbnail may come first."""
    if _is_extra(image) and next(turn_pages(image), None) is None:
        image.seek(0)


def turn_pages(image: Image.Image) -> Iterator[Image.Image]:
    """The same object each time, at its next page."""
    for place in count():
        try:
            image.seek(place)
        except EOFError:
            return
        if not _is_extra(image):
            yield image


def _is_extra(image: Image.Image) -> bool:
    tags = getattr(image, "tag_v2", {})
    is_old_thumbnail = tags.get(_OLD_SUBFILE_TYPE) == _OLD_THUMBNAIL
    return bool(is_old_thumbnail or tags.get(_SUBFILE_TYPE, 0) & _THUMBNAIL_OR_MASK)
