"""Pictures of more than 8 bits a sample, brought down to 8."""

import io
import struct
from numbers import Integral
from typing import IO, Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from deploy.errors import ConfigError

Channels = tuple[NDArray[np.uint8], NDArray[np.uint8] | None]  # grey or BGR, and any alpha

# TIFF's tags.
_BITS, _PHOTOMETRIC, _LARGEST, _PLANAR = 258, 262, 281, 284
_CAMERA_DEPTHS = (8, 10, 12, 14)
_PNG_SIGNATURE_BYTES = 8
# JPEG 2000's markers for the start of its data, and where after them the depth less one is.
_CODESTREAM, _DEPTH_OFFSET = b"\xff\x4f\xff\x51", 42
_MOST_HEADER_BYTES = 2**20


def checked_bits(bits: Any) -> int | None:
    if bits is not None and not (isinstance(bits, Integral) and 8 <= int(bits) <= 16):
        raise ConfigError(f"bits must be a whole number from 8 to 16, not {bits!r}")
    return None if bits is None else int(bits)


def from_image(image: Image.Image, bits: int | None) -> Channels | None:
    """Upright. None for a picture that Pillow's own conversion gets right."""
    if (colours := _colours(image, bits)) is None:
        return None
    return colours, _alpha(image) if image.has_transparency_data else None


def from_array(array: NDArray[np.uint16], bits: int | None) -> Channels:
    if array.shape[2:] != (4,):
        return _narrowed(array, bits), None
    return _narrowed(array[..., :3], bits), _stretched((array[..., 3] >> 8).astype(np.uint8))


def _narrowed(samples: np.ndarray, bits: int | None, noted: int | None = None) -> NDArray[np.uint8]:
    """The highest 8 of the `bits` that 16-bit samples use. `noted` is the file's word on that."""
    largest = int(samples.max())
    bits = bits or _depth(samples, largest, noted)
    if largest >> bits:
        raise ValueError(f"it holds values up to {largest}, and so has more than {bits} bits")
    narrow = np.empty(samples.shape, np.uint8)
    return np.right_shift(samples, bits - 8, out=narrow, casting="unsafe")


def _depth(samples: np.ndarray, largest: int, noted: int | None) -> int:
    if noted and not largest >> noted:
        return noted
    used = next((n for n in _CAMERA_DEPTHS if not largest >> n), None)
    if not (largest and used) or (noted and _is_widened(samples, noted)):
        return 16
    raise ValueError(
        f"its 16-bit values go no higher than {largest}, so it is either very dark or from a "
        f"camera of fewer bits. Give the camera's depth, as in --bits {used} (bits={used} in "
        "Python), or --bits 16 if it is really so dark."
    )


def _is_widened(samples: np.ndarray, bits: int) -> bool:
    """To 16 bits, as PNG's standard asks. The low bits then tell no two values apart."""
    values = np.unique(samples)
    return len(np.unique(values >> 16 - bits)) == len(values)


def _noted_bits(image: Image.Image) -> int | None:
    """How many of its 16 bits a file says that it uses."""
    if image.format == "PNG" and (file := getattr(image, "fp", None)):
        # Pillow skips this chunk, and lets go of the file once the picture is loaded.
        image.info.setdefault("sBIT", _png_chunk(file, b"sBIT"))
    if chunk := image.info.get("sBIT"):
        bits = max(chunk[: 3 if len(chunk) > 2 else 1])  # without the alpha's
        return bits if 8 <= bits <= 16 else None
    # Writers put 65,535 in this tag whatever the camera, and some the picture's brightest value.
    largest = np.max(getattr(image, "tag_v2", {}).get(_LARGEST, 0))
    return next((bits for bits in range(8, 16) if largest == 2**bits - 1), None)


def _png_chunk(file: IO[bytes], wanted: bytes) -> bytes:
    file.seek(_PNG_SIGNATURE_BYTES)
    while len(heading := file.read(8)) == 8:
        size, kind = struct.unpack(">I4s", heading)
        if kind in (wanted, b"IDAT"):
            return file.read(min(size, 4)) if kind == wanted else b""
        file.seek(size + 4, io.SEEK_CUR)
    return b""


def _alpha(image: Image.Image) -> NDArray[np.uint8]:
    """Upright. Colours are left unloaded, because Pillow would keep only their high bytes."""
    if not image.mode.startswith("I"):
        image, page = Image.open(io.BytesIO(_content(image))), image.tell()
        image.seek(page)
    return _stretched(np.asarray(ImageOps.exif_transpose(image).convert("RGBA").getchannel("A")))


def _stretched(alpha: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """The high bytes of a 16-bit alpha, which may be opaque at the top of a camera's range."""
    largest = int(alpha.max())
    is_cameras = largest and largest + 1 in (2 ** (bits - 8) for bits in _CAMERA_DEPTHS)
    return (alpha.astype(np.uint16) * 255 // largest).astype(np.uint8) if is_cameras else alpha


def _content(image: Image.Image) -> bytes:
    file: Any = getattr(image, "fp", None)
    file.seek(0)
    return bytes(file.read())


def is_deep(image: Image.Image) -> bool:
    return image.mode[0] in "IF" or _is_deep_colour(image, _stated_bits(image))


def _stated_bits(image: Image.Image) -> int:
    return int(np.max(getattr(image, "tag_v2", {}).get(_BITS, 8)))


def _colours(image: Image.Image, bits: int | None) -> NDArray[np.uint8] | None:
    tags = getattr(image, "tag_v2", {})
    stated = _stated_bits(image)
    if image.mode == "F":
        raise ValueError("it holds floats, whose range is unknown. Save it as 8 or 16 bits.")
    if stated > 8 and tags.get(_PLANAR) == 2:
        raise ValueError(f"it is a planar TIFF of {stated} bits. Save it interleaved, or as PNG.")
    if image.mode.startswith("I"):
        # A file that states a smaller depth needs no `bits`. Pillow has scaled most such.
        grey = _grey(image, stated, 12 if stated == 12 else 16 if _is_scaled(image) else bits)
        return 255 - grey if tags.get(_PHOTOMETRIC) == 0 else grey
    if not _is_deep_colour(image, stated):
        return None
    content, page = np.frombuffer(_content(image), np.uint8), image.tell()
    flags = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH
    _, pages = cv2.imdecodemulti(content, flags, None, (page, page + 1))
    if not pages or pages[0].dtype != np.uint16:
        raise ValueError("it is damaged, or truncated")
    return _narrowed(pages[0], bits, _noted_bits(image))


def _grey(image: Image.Image, stated: int, bits: int | None) -> NDArray[np.uint8]:
    noted = _noted_bits(image)
    samples = np.asarray(ImageOps.exif_transpose(image))
    if samples.min() < 0 or samples.max() > 65535 or (stated > 16 and not (bits or noted)):
        raise ValueError(
            "it holds signed or 32-bit numbers, whose range is unknown. Save it as 8 or 16 bits, "
            "or give --bits if its values are from 0 to 65,535."
        )
    return _narrowed(samples, bits, noted)


def _arguments(image: Image.Image) -> tuple[Any, ...]:
    """What Pillow's decoder is told of a file. A picture that is loaded has forgotten it."""
    given = next((tile[3] for tile in getattr(image, "tile", ())), None)
    return given if isinstance(given, tuple) else (given,)


def _jpeg_2000_bits(image: Image.Image) -> int | None:
    """Pillow does not tell."""
    if image.format != "JPEG2000" or not (file := getattr(image, "fp", None)):
        return None
    file.seek(0)
    _, _, header = file.read(_MOST_HEADER_BYTES).partition(_CODESTREAM)
    depth = header[_DEPTH_OFFSET - len(_CODESTREAM) :][:1]
    return int(depth[0]) + 1 if depth else None


def _is_scaled(image: Image.Image) -> bool:
    if _jpeg_2000_bits(image) in range(9, 16):
        return True
    return image.format == "PPM" and _arguments(image)[-1] in range(256, 65535)


def _is_deep_colour(image: Image.Image, stated: int) -> bool:
    first, last = _arguments(image)[0], _arguments(image)[-1]
    if image.format == "PPM":
        return bool(last == 65535)
    if image.format == "JPEG2000":
        return image.mode in ("RGB", "RGBA") and _jpeg_2000_bits(image) == 16
    is_deep = stated == 16 if image.format == "TIFF" else image.format == "PNG"
    return is_deep and image.mode != "CMYK" and ";16" in str(first)
