"""The memory that a picture will take, told from its header."""

import math
import os
from contextlib import suppress

import numpy as np
from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile

from deploy.errors import InputError
from deploy.media.pictures import bit_depth
from deploy.media.pictures.decoding import explained, opened

# At the peak of decoding it or of drawing on it, as measured. The others' decoders keep a picture
# of their own, some in wider numbers.
_USUAL_BYTES_A_PIXEL = 7
_BYTES_A_PIXEL = {"GIF": 9, "TIFF": 12, "WEBP": 17, "AVIF": 20, "JPEG2000": 26}
_IF_DEEP, _IF_ANIMATED_PNG = 17, 12
_BYTES_A_ROW_OR_COLUMN = 64


def bytes_for(image: Image.Image) -> int:
    each = _BYTES_A_PIXEL.get(image.format or "", _USUAL_BYTES_A_PIXEL)
    if isinstance(image, JpegImageFile):
        each = max(each, 4 + _coefficient_bytes(image))
    if image.format == "PNG" and getattr(image, "is_animated", False):
        each = _IF_ANIMATED_PNG
    if bit_depth.is_deep(image):
        each = max(each, _IF_DEEP)
    return each * image.width * image.height + _BYTES_A_ROW_OR_COLUMN * sum(image.size)


def _coefficient_bytes(jpeg: JpegImageFile) -> int:
    """A file of several scans keeps them all, and its header need not say that it is one."""
    samples = [across * down for _, across, down, _ in jpeg.layer]
    return math.ceil(2 * sum(samples) / max([*samples, 1]))


def bytes_waiting(picture: object) -> int:
    """What a picture in a queue may come to. Its decoder will report one that is broken."""
    if isinstance(picture, np.ndarray):
        return picture.nbytes
    # A pipe can be read only once.
    if not isinstance(picture, str | os.PathLike) or os.path.isfile(picture):  # noqa: PTH113
        with suppress(InputError), explained(""), opened(picture) as image:
            return bytes_for(image)
    return 0
