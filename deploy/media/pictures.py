"""Pictures in any form, as upright 8-bit arrays in OpenCV's order (BGR)."""

import io
import os
import warnings
from pathlib import Path
from typing import IO, Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from deploy import limits
from deploy.errors import InputError, TooLargeError
from deploy.files import PathLike, replacing

Pixels = NDArray[np.uint8]
Picture = PathLike | bytes | bytearray | memoryview | Image.Image | NDArray[Any]

# Pillow reads others too, some of them by running another program.
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "PPM", "JPEG2000", "AVIF")
_TO_BGR = {1: cv2.COLOR_GRAY2BGR, 4: cv2.COLOR_BGRA2BGR}

# The pixel limit here is an error with a message of its own.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


def decode(picture: Picture, most_pixels: int = limits.PICTURE_PIXELS) -> Pixels:
    if isinstance(picture, np.ndarray):
        return _from_array(picture, most_pixels)
    name = str(picture) if isinstance(picture, str | os.PathLike) else "the picture"
    try:
        if isinstance(picture, Image.Image):
            return _from_pil(ImageOps.exif_transpose(_checked(picture, most_pixels)))
        with Image.open(_file(picture), formats=_FORMATS) as image:
            ImageOps.exif_transpose(_checked(image, most_pixels), in_place=True)
            return _from_pil(image)
    except Image.DecompressionBombError as error:
        raise TooLargeError(f"{name} is past the limit of {most_pixels:,} pixels") from error
    except UnidentifiedImageError as error:
        raise InputError(f"{name} is damaged, or is none of {', '.join(_FORMATS)}") from error
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"cannot read {name}: {cause}") from error


def _file(picture: object) -> Path | IO[bytes]:
    if isinstance(picture, str | os.PathLike):
        return Path(picture)
    if isinstance(picture, bytes | bytearray | memoryview):
        return io.BytesIO(picture)
    hint = " cv2.imread gives None for a file that it cannot read." if picture is None else ""
    raise InputError(
        "a picture is a path, encoded bytes, a PIL image or an array, "
        f"not {type(picture).__name__}.{hint}"
    )


def _check_size(height: int, width: int, most_pixels: int) -> None:
    if height * width > most_pixels:
        raise TooLargeError(
            f"a picture of {width}×{height} is past the limit of {most_pixels:,} pixels"
        )
    if height * width == 0:
        raise InputError("the picture is empty")


def _checked(image: Image.Image, most_pixels: int) -> Image.Image:
    _check_size(image.height, image.width, most_pixels)
    return image


def _from_pil(image: Image.Image) -> Pixels:
    if image.mode == "F":
        raise InputError(
            "the picture holds floats, whose range is unknown. Save it as 8 or 16 bits."
        )
    if image.mode.startswith("I"):  # 16-bit grey, which Pillow would clip and not scale
        return _from_array(
            np.asarray(image).clip(0, 65535).astype(np.uint16), image.width * image.height
        )
    if image.mode == "P":
        image = image.convert("RGBA")  # straight to RGB, a transparent palette draws a warning
    rgb = image if image.mode == "RGB" else image.convert("RGB")
    return np.frombuffer(rgb.tobytes("raw", "BGR"), np.uint8).reshape(rgb.height, rgb.width, 3)


def _from_array(array: NDArray[Any], most_pixels: int) -> Pixels:
    if array.dtype not in (np.uint8, np.uint16):
        raise InputError(
            f"the array is {array.dtype}. Give uint8 pixels from 0 to 255, not normalised: "
            "array.astype('uint8'), after multiplying by 255 if it runs from 0 to 1."
        )
    channels = array.shape[2] if array.ndim == 3 else 1
    if array.ndim not in (2, 3) or channels not in (1, 3, 4):
        remedy = "Give several pictures as a list."
        if array.ndim == 3 and len(array) in (1, 3, 4):
            remedy = "It looks channels-first: give array.transpose(1, 2, 0)."
        raise InputError(f"the array is {array.shape}, not height × width × 1, 3 or 4. {remedy}")
    _check_size(array.shape[0], array.shape[1], most_pixels)
    pixels = np.ascontiguousarray(array >> 8 if array.dtype == np.uint16 else array, np.uint8)
    return pixels if channels == 3 else cv2.cvtColor(pixels, _TO_BGR[channels])


def save(path: PathLike, pixels: Pixels) -> None:
    """Write a picture in the format that its suffix names."""
    try:
        _, encoded = cv2.imencode(Path(path).suffix, pixels)
    except cv2.error as error:
        raise InputError(f"cannot write {path}: end its name in .jpg or .png") from error
    with replacing(Path(path)) as draft:
        draft.write_bytes(encoded)
