"""Reading video through OpenCV's FFmpeg, and telling a file that is cut short."""

import logging
import os
import time
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import cv2
import numpy as np

from deploy import limits
from deploy.errors import InputError, TooLargeError
from deploy.media import url_names, urls

log = logging.getLogger(__name__)

_MP4_STARTS = (b"ftyp", b"moov", b"mdat", b"free", b"wide")
_MATROSKA_START = b"\x1a\x45\xdf\xa3"
_UNKNOWN_RIFF_SIZE = 2**32 - 1

USUAL_FPS = 25.0
# RTSP streams with no stated rate report their 90 kHz clock.
HIGHEST_FPS = 1000
BACKLOG_WINDOW_SECONDS = 0.2
MOST_BACKLOG_WINDOWS = 10
LONGEST_DAMAGE_FRAMES = 1000
TIMEOUT_MS = 1000 * urls.TIMEOUT_SECONDS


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


class VideoReader:
    """One opening of a file (a `Path`), a URL, or a camera (a number or a device's path)."""

    def __init__(self, source: int | str | Path, name: str, live: bool = False) -> None:
        self.name, self._source = name, source
        self._capture = _open(source, name, live)
        self._capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)  # off by default in OpenCV 4.11
        self.seconds = 0.0  # when the latest frame of the iteration is shown
        # Over a network, each failed read may take a whole time-out.
        self._most_failures = 1 if urls.is_url(source) else LONGEST_DAMAGE_FRAMES
        fps = self._capture.get(cv2.CAP_PROP_FPS)
        self.fps: float | None = fps if 0 < fps <= HIGHEST_FPS else None
        width = int(self._capture.get(cv2.CAP_PROP_FRAME_WIDTH))
        height = int(self._capture.get(cv2.CAP_PROP_FRAME_HEIGHT))
        if width * height > limits.PICTURE_PIXELS:
            self.close()
            raise TooLargeError(
                f"{name} is {width}×{height}, past the limit of {limits.PICTURE_PIXELS:,} pixels"
            )

    @property
    def stated_frames(self) -> int:
        return int(self._capture.get(cv2.CAP_PROP_FRAME_COUNT))

    def read(self) -> np.ndarray | None:
        found, picture = self._capture.read()
        return picture if found else None

    def grab(self) -> bool:
        """Decode the next frame, and leave out its conversion to BGR, which costs as much."""
        return bool(self._capture.grab())

    def grabbed(self) -> np.ndarray | None:
        found, picture = self._capture.retrieve()
        return picture if found else None

    def catch_up(self) -> np.ndarray | None:
        """Pass over the frames that piled up while a stream opened, and give the last one.

        They are known by coming faster than the camera makes them.
        """
        newest = None
        for _ in range(MOST_BACKLOG_WINDOWS):
            count, end = 0, time.monotonic() + BACKLOG_WINDOW_SECONDS
            while time.monotonic() < end:
                if (picture := self.read()) is None:
                    return newest
                count, newest = count + 1, picture
            if count <= 1 + 1.5 * BACKLOG_WINDOW_SECONDS * (self.fps or USUAL_FPS):
                break
        return newest

    def __iter__(self) -> Iterator[np.ndarray]:
        """Every frame that can be decoded, and then an error if some could not."""
        count = failures = damaged = 0
        # A damaged frame looks like the end of the file, until a later one can be read.
        while failures < self._most_failures:
            if (picture := self.read()) is None:
                failures += 1
                continue
            count, damaged, failures = count + 1, damaged + failures, 0
            self.seconds = self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
            yield picture
        if not count:
            raise InputError(f"{self.name} holds no frame that can be decoded")
        is_cut = is_cut_short(self._source) if isinstance(self._source, Path) else None
        if is_cut:
            raise InputError(
                f"{self.name} is cut short after frame {count - 1}. If it is a copy, copy it again."
            )
        if damaged:
            raise InputError(f"{self.name} is damaged: {damaged} of its frames cannot be decoded")
        # By its frames alone, a trimmed file or a longer sound track looks the same.
        stated_seconds = self.stated_frames / (self.fps or USUAL_FPS)
        is_early = count < 0.9 * self.stated_frames and self.seconds < 0.9 * stated_seconds
        if is_early and is_cut is None:
            log.warning(
                "%s ends after %d of the %d frames that it states. It may be cut short.",
                self.name,
                count,
                self.stated_frames,
            )

    def close(self) -> None:
        self._capture.release()


def frame_at(path: Path, index: int) -> np.ndarray:
    """From the start, since seeking misses its frame in many files."""
    with closing(VideoReader(path, str(path))) as video:
        if (picture := next(islice(video, index, None), None)) is None:
            raise InputError(f"{path} no longer has a frame {index}")
        return picture


def _open(source: int | str | Path, name: str, live: bool) -> cv2.VideoCapture:
    if urls.is_url(source):
        if url_names.name_of(str(source)) != source:
            # FFmpeg's messages can quote the URL. OpenCV reads this whenever it opens a video.
            os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
        urls.use_system_authorities(str(source))
        settings = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, TIMEOUT_MS]
        settings += [cv2.CAP_PROP_READ_TIMEOUT_MSEC, TIMEOUT_MS]
        if live:
            # Each decoding thread holds one frame back, and the default is one to a core.
            settings += [cv2.CAP_PROP_N_THREADS, 2]
        capture = cv2.VideoCapture(source, cv2.CAP_FFMPEG, settings)
        remedy = "Check the address and the login, and that the camera or server is on."
        if not capture.isOpened():
            remedy = urls.certificate_fault(str(source)) or remedy
    elif live:
        capture = cv2.VideoCapture(int(str(source)) if str(source).isdecimal() else str(source))
        remedy = (
            "Check that it is plugged in and not in use, and that you are in the 'video' group. "
            "A container needs --device /dev/video0."
        )
    else:
        capture = cv2.VideoCapture(_ffmpeg_path(Path(str(source))), cv2.CAP_FFMPEG)
        remedy = "It is not a video, or it is damaged."
    if not capture.isOpened():
        raise InputError(f"cannot open {name}. {remedy}")
    return capture


def _ffmpeg_path(path: Path) -> str:
    """Check what OpenCV would not explain. The path is absolute, or `a:b.mp4` names a protocol."""
    try:
        path.open("rb").close()
        str(path.absolute()).encode()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeEncodeError as error:
        raise InputError(f"OpenCV cannot open {path}: its name is not UTF-8. Rename it.") from error
    return str(path.absolute())
