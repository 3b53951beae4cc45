"""Pictures of more than 8 bits a sample, brought down to 8."""

import warnings
from numbers import Integral
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from deploy.errors import ConfigError

# TIFF's tags.
_BITS, _PHOTOMETRIC, _PLANAR = 258, 262, 284
_CAMERA_DEPTHS = (8, 10, 12, 14)


def checked_bits(bits: Any) -> int | None:
    if bits is not None and not (isinstance(bits, Integral) and 8 <= int(bits) <= 16):
        raise ConfigError(f"bits must be a whole number from 8 to 16, not {bits!r}")
    return None if bits is None else int(bits)


def narrowed(samples: np.ndarray, bits: int | None) -> NDArray[np.uint8]:
    """The highest 8 of the `bits` that 16-bit samples use."""
    largest = int(samples.max())
    if bits is None:
        _warn_if_dark(largest)
    elif largest >> bits:
        raise ValueError(f"it holds values up to {largest}, and so has more than {bits} bits")
    narrow = np.empty(samples.shape, np.uint8)
    return np.right_shift(samples, (bits or 16) - 8, out=narrow, casting="unsafe")


def _warn_if_dark(largest: int) -> None:
    if largest and (used := next((n for n in _CAMERA_DEPTHS if not largest >> n), None)):
        warnings.warn(
            f"A 16-bit picture uses only its low {used} bits, and is read as nearly black. Give "
            f"the camera's depth, as in --bits {used} (bits={used} in Python), or 16 if it is "
            "really so dark.",
            stacklevel=1,
        )


def is_deep(image: Image.Image) -> bool:
    return image.mode[0] in "IF" or _is_deep_colour(image, _stated_bits(image))


def _stated_bits(image: Image.Image) -> int:
    return int(np.max(getattr(image, "tag_v2", {}).get(_BITS, 8)))


def deep_pixels(image: Image.Image, bits: int | None) -> NDArray[np.uint8] | None:
    """Upright grey or BGR, for a picture that Pillow's own conversion would get wrong."""
    tags = getattr(image, "tag_v2", {})
    stated = _stated_bits(image)
    if image.mode == "F":
        raise ValueError("it holds floats, whose range is unknown. Save it as 8 or 16 bits.")
    if stated > 8 and tags.get(_PLANAR) == 2:
        raise ValueError(f"it is a planar TIFF of {stated} bits. Save it interleaved, or as PNG.")
    if image.mode.startswith("I"):
        # A file that states a smaller depth needs no `bits`. Pillow has scaled such a PGM.
        grey = _grey(image, stated, 12 if stated == 12 else 16 if _is_scaled(image) else bits)
        return 255 - grey if tags.get(_PHOTOMETRIC) == 0 else grey
    if not _is_deep_colour(image, stated):
        return None
    file: Any = getattr(image, "fp", None)
    file.seek(0)
    content, page = np.frombuffer(file.read(), np.uint8), image.tell()
    flags = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH
    _, pages = cv2.imdecodemulti(content, flags, None, (page, page + 1))
    if not pages or pages[0].dtype != np.uint16:
        raise ValueError("it is damaged, or truncated")
    return narrowed(pages[0], bits)


def _grey(image: Image.Image, stated: int, bits: int | None) -> NDArray[np.uint8]:
    samples = np.asarray(ImageOps.exif_transpose(image))
    if samples.min() < 0 or samples.max() > 65535 or (stated > 16 and bits is None):
        raise ValueError(
            "it holds signed or 32-bit numbers, whose range is unknown. Save it as 8 or 16 bits, "
            "or give --bits if its values are from 0 to 65,535."
        )
    return narrowed(samples, bits)


def _arguments(image: Image.Image) -> tuple[Any, ...]:
    """What Pillow's decoder is told of a file. A picture that is loaded has forgotten it."""
    given = next((tile[3] for tile in getattr(image, "tile", ())), None)
    return given if isinstance(given, tuple) else (given,)


def _is_scaled(image: Image.Image) -> bool:
    return image.format == "PPM" and _arguments(image)[-1] in range(256, 65535)


def _is_deep_colour(image: Image.Image, stated: int) -> bool:
    first, last = _arguments(image)[0], _arguments(image)[-1]
    if image.format == "PPM":
        return bool(last == 65535)
    is_deep = stated == 16 if image.format == "TIFF" else image.format == "PNG"
    return is_deep and image.mode != "CMYK" and ";16" in str(first)
