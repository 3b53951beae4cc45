"""Writing MP4 files: H.264, which browsers play, if PyAV is installed, and else MPEG-4 Part 2."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from fractions import Fraction
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np

from deploy.errors import DeployError, InputError
from deploy.files import replacing
from deploy.media.video import USUAL_FPS, VideoReader

_MOST_FPS_DENOMINATOR = 1001


class VideoWriter:
    """The file appears under its name when it is closed."""

    def __init__(self, path: Path, fps: float | None, height: int, width: int) -> None:
        self._path = path
        # The encoders need even sides.
        self._size = (width + width % 2, height + height % 2)
        self.count = 0
        encoder = _H264 if find_spec("av") else _mpeg_4
        with ExitStack() as stack:
            self._draft = stack.enter_context(replacing(path)).absolute()
            self._writer = encoder(str(self._draft), fps or USUAL_FPS, self._size)
            if not self._writer.isOpened():
                raise DeployError(f"cannot write {path} as a video of {width}×{height}")
            self._publish = stack.pop_all()

    def write(self, picture: np.ndarray) -> None:
        # OpenCV skips a frame of another size in silence, and a camera may come back with one.
        if picture.shape[1::-1] != self._size:
            picture = cv2.resize(picture, self._size)
        self._writer.write(picture)
        self.count += 1

    def close(self) -> None:
        with self._publish:
            self._writer.release()
            if self._frames_on_disk() < self.count:
                raise DeployError(f"cannot write all of {self._path}. Is the disk full?")

    def _frames_on_disk(self) -> int:
        """OpenCV reports no failed write, so the file is asked."""
        try:
            with closing(VideoReader(self._draft, str(self._path))) as written:
                return written.stated_frames
        except InputError:
            return 0


def _mpeg_4(path: str, fps: float, size: tuple[int, int]) -> cv2.VideoWriter:
    return cv2.VideoWriter(path, cv2.CAP_FFMPEG, cv2.VideoWriter.fourcc(*"mp4v"), fps, size)


class _H264:
    """With the methods of OpenCV's writer, and as silent about a write that fails."""

    def __init__(self, path: str, fps: float, size: tuple[int, int]) -> None:
        import av

        self._av, self._file = av, av.open(path, "w", "mp4")
        rate = Fraction(fps).limit_denominator(_MOST_FPS_DENOMINATOR)
        self._stream = self._file.add_stream("libx264", rate, {"preset": "ultrafast"})
        self._stream.width, self._stream.height = size
        self._is_open = self._attempt(self._file.start_encoding)

    def isOpened(self) -> bool:
        return self._is_open

    def write(self, picture: np.ndarray) -> None:
        frame = self._av.VideoFrame.from_ndarray(picture, "bgr24")
        self._attempt(lambda: self._file.mux(self._stream.encode(frame)))

    def release(self) -> None:
        self._attempt(lambda: self._file.mux(self._stream.encode()))
        self._attempt(self._file.close)

    def _attempt(self, step: Callable[[], object]) -> bool:
        try:
            step()
        except self._av.FFmpegError:
            return False
        return True
