"""Ordinary files through OpenCV, which gives Pillow's pixels with none of its copies.

Not PNG, which gains little, and of whose colour profiles OpenCV complains on stderr.
"""

import io
import os
from dataclasses import dataclass
from typing import IO, Any

import cv2
import numpy as np
from PIL.ImageFile import ImageFile

from deploy.card import Size
from deploy.media.pictures.header import Orientation, has_pages

_END_MARKER = b"\xff\xd9"
_LONGEST_SIDE = 2**20  # that OpenCV takes
_BY_DIVISOR = {
    8: cv2.IMREAD_REDUCED_COLOR_8,
    4: cv2.IMREAD_REDUCED_COLOR_4,
    2: cv2.IMREAD_REDUCED_COLOR_2,
    1: cv2.IMREAD_COLOR,
}


@dataclass
class Reduced:
    """A JPEG that was decoded at a fraction of its size. As a picture, it stands for the whole."""

    pixels: np.ndarray
    size: Size  # of the whole
    content: bytes


@dataclass
class Encoded:
    content: bytes
    orientation: Orientation
    is_jpeg: bool

    @classmethod
    def of(cls, image: ImageFile) -> "Encoded | None":
        """From a file just opened."""
        is_jpeg = image.format in ("JPEG", "MPO") and image.mode in ("RGB", "L")
        is_webp = image.format == "WEBP" and image.mode == "RGB" and not has_pages(image)
        is_bmp = image.format == "BMP" and "BGR" in tuple(image.tile[0].args or ())  # 24 bits
        if not (is_jpeg or is_webp or is_bmp) or max(image.size) > _LONGEST_SIDE:
            return None
        file: Any = image.fp
        first_scan = file.tell()  # before it, a thumbnail may end too
        content = _whole(file)
        # OpenCV would fill a cut JPEG with grey.
        if is_jpeg and content.rfind(_END_MARKER, first_scan) < 0:
            return None
        return cls(content, Orientation(image), is_jpeg)

    def decode(self, least_scale: float) -> Reduced | np.ndarray | None:
        """None if it is damaged, which Pillow explains better."""
        divisor = next((x for x in _BY_DIVISOR if self.is_jpeg and x * least_scale <= 1), 1)
        flags = _BY_DIVISOR[divisor] | cv2.IMREAD_IGNORE_ORIENTATION
        if (stored := cv2.imdecode(np.frombuffer(self.content, np.uint8), flags)) is None:
            return None
        pixels = self.orientation.upright(stored)
        return pixels if divisor == 1 else Reduced(pixels, self.orientation.size, self.content)


def _whole(file: IO[bytes]) -> bytes:
    """With no second copy."""
    if isinstance(raw := getattr(file, "raw", None), io.BytesIO):
        return raw.getvalue()
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    return file.read(size)
