"""Pictures in any form, as upright 8-bit arrays in OpenCV's order (BGR)."""

import io
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from hashlib import sha256
from itertools import islice
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, UnidentifiedImageError
from PIL.ImageFile import ImageFile

from deploy import limits
from deploy.card import Size
from deploy.errors import InputError, TooLargeError
from deploy.media.pictures import bit_depth
from deploy.media.pictures.header import Orientation, has_pages, turn_pages, turn_to_first_page
from deploy.media.pictures.opencv import Encoded, Reduced
from deploy.media.strips import strips
from deploy.support.atomic import atomic_write
from deploy.support.files import PathLike

Pixels = NDArray[np.uint8]
Decoded = Pixels | Reduced
Picture = PathLike | bytes | bytearray | memoryview | Image.Image | np.ndarray | Reduced

# Pillow reads others too, some of them by running another program.
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "PPM", "JPEG2000", "AVIF")
_TO_BGR = {1: cv2.COLOR_GRAY2BGR, 4: cv2.COLOR_BGRA2BGR}
_HEIC_STARTS = (b"ftyphe", b"ftypmif1", b"ftypmsf1")
# Data, and more after each restart marker, which a decoder that still needs some would take.
_JPEG_FILLER = b"".join(b"\x9a\x55\xc3\x2e" * 16 + bytes([0xFF, 0xD0 + n % 8]) for n in range(9))
_UNREADABLE = (OSError, ValueError, SyntaxError, EOFError, TypeError, LookupError, cv2.error)


def decode(
    picture: Picture, most_pixels: int = limits.PICTURE_PIXELS, bits: int | None = None
) -> Pixels:
    """`bits` is how many a 16-bit picture uses."""
    pixels = decode_for(
        picture.content if isinstance(picture, Reduced) else picture, most_pixels, bits
    )
    assert not isinstance(pixels, Reduced)
    return pixels


def decode_for(
    picture: Picture,
    most_pixels: int,
    bits: int | None,
    least_scale: Callable[[Size], float] = lambda _: 1,
) -> Decoded:
    """A JPEG may come reduced, to no less than `least_scale` says of its size."""
    name = _name(picture)
    with explained(name, most_pixels):
        if isinstance(picture, Reduced):
            return picture
        if isinstance(picture, np.ndarray):
            return _from_array(picture, most_pixels, bits)
        if isinstance(picture, Image.Image):
            return _from_pil(picture, most_pixels, bits)
        with opened(picture, most_pixels) as image:
            if encoded := Encoded.of(image):
                quick = encoded.decode(least_scale(encoded.orientation.size))
                if quick is not None:
                    return quick
            if image.format == "TIFF" and has_pages(image):
                raise InputError(
                    f"{name} has several pages, where one picture is needed. `deploy predict` and "
                    "stream() give a result for each page. Elsewhere, give each page as a file "
                    "of its own."
                )
            file: Any = image.fp
            try:
                return _from_pil(image, most_pixels, bits)
            except OSError as error:
                if image.format != "JPEG":
                    raise
                failure = error.with_traceback(None)  # which would keep what was decoded
            file.seek(0)
            content = file.read()
            image.close()
        if (whole := _with_end_marker(content)) is None:
            raise failure
        return whole


@contextmanager
def explained(name: str, most_pixels: int = limits.PICTURE_PIXELS) -> Iterator[None]:
    """Pillow's errors, as ours."""
    try:
        yield
    except Image.DecompressionBombError as error:
        raise TooLargeError(f"{name} is past the limit of {most_pixels:,} pixels") from error
    except UnidentifiedImageError as error:
        raise InputError(f"{name} is damaged, or is none of {', '.join(_FORMATS)}") from error
    except _UNREADABLE as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"cannot read {name}: {cause}") from error


@contextmanager
def opened(picture: object, most_pixels: int = limits.PICTURE_PIXELS) -> Iterator[ImageFile]:
    """A file or its bytes, with only the header read."""
    with _file(picture) as file:
        is_heic = file.peek(12)[4:12].startswith(_HEIC_STARTS)
        try:
            image = Image.open(file, formats=_FORMATS)
        except UnidentifiedImageError:
            if is_heic:
                raise ValueError("it is HEIC, which is not read. Convert it to JPEG.") from None
            raise
        with image:
            turn_to_first_page(image)
            _check_size(image.height, image.width, most_pixels)
            yield image


def page_at(path: Path, index: int) -> Image.Image:
    with explained(str(path)):
        image = Image.open(io.BytesIO(path.read_bytes()), formats=_FORMATS)
        if (page := next(islice(turn_pages(image), index, None), None)) is None:
            raise InputError(f"{path} no longer has a page {index}")
        return page


def upright_size(path: Path) -> tuple[int, int]:
    """The width and height that `decode` would give."""
    with explained(str(path)), opened(path) as image:
        # Pillow has turned a TIFF's size already.
        return image.size if image.format == "TIFF" else Orientation(image).size[::-1]


def _name(picture: object) -> str:
    return str(picture) if isinstance(picture, str | os.PathLike) else "the picture"


def _file(picture: object) -> io.BufferedReader:
    if isinstance(picture, str | os.PathLike):
        return Path(picture).open("rb")
    if isinstance(picture, bytes | bytearray | memoryview):
        return io.BufferedReader(io.BytesIO(picture))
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


def _with_end_marker(content: bytes) -> Pixels | None:
    """A JPEG that lacks nothing else is the same whatever comes before the marker."""
    content = content.removesuffix(b"\xff")

    def pixels(filler: bytes) -> Pixels:
        return _from_pil(Image.open(io.BytesIO(content + filler + b"\xff\xd9")))

    try:
        padded = sha256(pixels(_JPEG_FILLER).data).digest()  # so that both are not held at once
        plain = pixels(b"")
    except OSError:
        return None
    return plain if sha256(plain.data).digest() == padded else None


def _from_pil(
    image: Image.Image, most_pixels: int = limits.PICTURE_PIXELS, bits: int | None = None
) -> Pixels:
    _check_size(image.height, image.width, most_pixels)
    if channels := bit_depth.from_image(image, bits):
        return _as_bgr(*channels)
    image.load()  # which turns a TIFF, and finds a PNG's last tags
    orientation = Orientation(image)
    pixels = np.empty((*orientation.size, 3), np.uint8)
    stored = orientation.as_stored(pixels)
    for rows in strips(image.height, image.width):
        strip = image.crop((0, rows.start, image.width, rows.stop))
        if image.has_transparency_data:
            strip = _strip_on_white(strip)
        elif strip.mode != "RGB":
            strip = strip.convert("RGB")
        four = np.frombuffer(
            strip.tobytes("raw", "RGBX" if strip.mode == "RGB" else "RGBA"), np.uint8
        )
        stored[rows] = cv2.cvtColor(four.reshape(-1, image.width, 4), cv2.COLOR_RGBA2BGR)
    return pixels


def _strip_on_white(image: Image.Image) -> Image.Image:
    """What is under transparent pixels is often black, as is the ink beside them."""
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))


def _on_white(colours: Pixels, alpha: Pixels) -> Pixels:
    # A screen's or a camera's fourth channel is often padding, and all zero.
    if alpha.min() == 255 or not alpha.any():
        return colours
    pixels = np.empty_like(colours)
    for rows in strips(*alpha.shape):
        layer = Image.fromarray(np.dstack([colours[rows], alpha[rows]]))
        pixels[rows] = np.asarray(_strip_on_white(layer))[..., :3]
    return pixels


def _from_array(array: np.ndarray, most_pixels: int, bits: int | None) -> Pixels:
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
    if array.dtype == np.uint16:
        return _as_bgr(*bit_depth.from_array(array, bits))
    return _as_bgr(array, array[..., 3] if channels == 4 else None)


def _as_bgr(colours: Pixels, alpha: Pixels | None) -> Pixels:
    pixels = np.ascontiguousarray(colours)
    conversion = _TO_BGR.get(pixels.shape[2] if pixels.ndim == 3 else 1)
    pixels = pixels if conversion is None else cv2.cvtColor(pixels, conversion)
    return pixels if alpha is None else _on_white(pixels, alpha)


def save(path: PathLike, pixels: Pixels) -> None:
    """Write a picture in the format that its suffix names."""
    try:
        _, encoded = cv2.imencode(Path(path).suffix, pixels)
    except cv2.error as error:
        raise InputError(f"cannot write {path}: end its name in .jpg or .png") from error
    with atomic_write(Path(path)) as temporary:
        temporary.write_bytes(encoded)
