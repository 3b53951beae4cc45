"""Whether a video file is as long as its container says."""

import os
from pathlib import Path
from typing import BinaryIO

_MP4_STARTS = (b"ftyp", b"moov", b"mdat", b"free", b"wide")
_MATROSKA_START = b"\x1a\x45\xdf\xa3"
_UNKNOWN_RIFF_SIZE = 2**32 - 1


def is_cut_short(path: Path) -> bool | None:
    """None if the file does not say."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        length, start = os.fstat(file.fileno()).st_size, file.read(8)
        if start[4:] in _MP4_STARTS:
            end = _mp4_end(file, length)
        elif start[:4] == b"RIFF":
            end = _avi_end(file)
        else:
            end = _matroska_end(file) if start[:4] == _MATROSKA_START else None
    return None if end is None else end > length


def _mp4_end(file: BinaryIO, length: int) -> int | None:
    place = end = 0
    while place + 8 <= length:
        file.seek(place)
        heading = file.read(16)
        size = int.from_bytes(heading[:4], "big")
        size = int.from_bytes(heading[8:], "big") if size == 1 else size
        if size < 8:
            return None
        place += size
        # Phones append notes of their own, which are no boxes.
        end = place if heading[4:8] in (b"mdat", b"moof", b"moov") else end
    return end


def _avi_end(file: BinaryIO) -> int | None:
    end = file.seek(0)
    while (heading := file.read(8))[:4] == b"RIFF":
        if (size := int.from_bytes(heading[4:], "little")) in (0, _UNKNOWN_RIFF_SIZE):
            return None
        end = file.seek(size, os.SEEK_CUR)
    return end


def _matroska_end(file: BinaryIO) -> int | None:
    end = file.seek(0)
    for _ in ("header", "segment"):
        # After four bytes of name, a size, whose leading zeros tell its own width.
        heading = file.read(12)[4:]
        width = 9 - int.from_bytes(heading[:1], "big").bit_length()
        unknown = (1 << 7 * width) - 1
        if width > 8 or (size := int.from_bytes(heading[:width], "big") & unknown) == unknown:
            return None
        if (end := end + 4 + width + size) > os.fstat(file.fileno()).st_size:
            break
        file.seek(end)
    return end
