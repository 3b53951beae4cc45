"""Writing MP4 files: H.264, which browsers play, if PyAV is installed, and else MPEG-4."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from fractions import Fraction
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from typing import BinaryIO

import cv2
import numpy as np

from deploy.errors import DeployError
from deploy.media.video.mp4 import Clip, GrowingMp4
from deploy.media.video.reader import USUAL_FPS
from deploy.support.atomic import temporary_folder

CLIP_SECONDS = 2
_MOST_FPS_DENOMINATOR = 1001


class VideoWriter:
    """The file appears under its name when it is closed, and plays under another until then.

    OpenCV's writer keeps minutes of a still scene in memory, and cannot be flushed. So short clips
    are encoded one by one, and each is moved to the file as it ends.
    """

    def __init__(self, path: Path, fps: float | None, height: int, width: int) -> None:
        self._path, self.count = path, 0
        self._rate = Fraction(fps or USUAL_FPS).limit_denominator(_MOST_FPS_DENOMINATOR)
        self._clip_frames = max(round(CLIP_SECONDS * self._rate), 1)
        # The encoders need even sides.
        self._size = (width + width % 2, height + height % 2)
        self._encoder: _H264 | cv2.VideoWriter | None = None
        self._movie: GrowingMp4 | None = None
        self._synced, self._has_failed = time.monotonic(), False
        self._resources = ExitStack()
        with self._writing():
            path.parent.mkdir(parents=True, exist_ok=True)
            folder = self._resources.enter_context(temporary_folder(path.parent))
            self._clip_path = folder.absolute() / "clip.mp4"

    def write(self, picture: np.ndarray) -> None:
        # OpenCV skips a frame of another size in silence, and a camera may come back with one.
        if picture.shape[1::-1] != self._size:
            picture = cv2.resize(picture, self._size)
        with self._writing():
            self._encoder = self._encoder or self._new_encoder()
            self._encoder.write(picture)
            self.count += 1
            if self.count % self._clip_frames == 0:
                self._end_clip()

    def close(self) -> None:
        if self._has_failed:
            return
        with self._writing(), self._resources:
            self._end_clip()
            if self._movie:
                self._movie.finish()
                os.fsync(self._file.fileno())
                self._file.close()
                Path(self._file.name).replace(self._path)

    def _new_encoder(self) -> "_H264 | cv2.VideoWriter":
        kind = _H264 if find_spec("av") else _mpeg_4
        encoder = kind(str(self._clip_path), self._rate, self._size)
        if not encoder.isOpened():
            raise OSError("it cannot be begun as a video of {}×{}".format(*self._size))
        return encoder

    def _end_clip(self) -> None:
        """If a signal interrupts it, `close` repeats it."""
        if self._encoder:
            self._encoder.release()
            self._encoder = None
        if not (missing := self.count - (self._movie.count if self._movie else 0)):
            return
        try:
            clip = Clip.of(self._clip_path.read_bytes())
        except LookupError:  # OpenCV reports no failed write
            clip = None
        if not clip or len(clip.sizes) < missing or sum(clip.sizes) != len(clip.data):
            raise OSError("the disk may be full")
        if not self._movie:
            self._file = self._resources.enter_context(_unfinished(self._path))
            self._movie = GrowingMp4(self._file, self._rate, self._size, clip.codec)
        self._movie.append(clip)
        if time.monotonic() - self._synced > CLIP_SECONDS / 2:  # against a power cut
            os.fsync(self._file.fileno())
            self._synced = time.monotonic()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._has_failed = True
            with suppress(OSError):
                self._resources.close()
            kept = f" What was recorded is in {self._file.name}." if self._movie else ""
            raise DeployError(
                f"cannot write all of {self._path}: {error.strerror or error}.{kept}"
            ) from error


def _unfinished(path: Path) -> BinaryIO:
    """A new file. Its suffix keeps it from whatever waits for complete `.mp4` files."""
    numbers = count(2)
    name = f"{path.stem}.unfinished.m4v"
    while True:
        try:
            return path.with_name(name).open("xb")
        except FileExistsError:
            name = f"{path.stem}.unfinished-{next(numbers)}.m4v"


def _mpeg_4(path: str, rate: Fraction, size: tuple[int, int]) -> cv2.VideoWriter:
    return cv2.VideoWriter(path, cv2.CAP_FFMPEG, cv2.VideoWriter.fourcc(*"mp4v"), float(rate), size)


class _H264:
    """With the methods of OpenCV's writer, and as silent about a write that fails."""

    def __init__(self, path: str, rate: Fraction, size: tuple[int, int]) -> None:
        import av

        self._av, self._file = av, av.open(path, "w", "mp4")
        # This preset has no B-frames, so frames are stored in the order in which they are shown.
        self._stream = self._file.add_stream("libx264", rate, {"preset": "ultrafast"})
        self._stream.width, self._stream.height = size
        self._is_open = self._attempt(self._file.start_encoding)

    def isOpened(self) -> bool:
        return self._is_open

    def write(self, picture: np.ndarray) -> None:
        frame = self._av.VideoFrame.from_ndarray(picture, "bgr24")
        self._attempt(lambda: self._file.mux(self._stream.encode(frame)))

    def release(self) -> None:
        if self._is_open:
            self._attempt(lambda: self._file.mux(self._stream.encode()))
            self._is_open = False
        self._attempt(self._file.close)

    def _attempt(self, step: Callable[[], object]) -> bool:
        try:
            step()
        except self._av.FFmpegError:
            return False
        return True
