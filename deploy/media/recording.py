"""Frames that come at any pace, as a video of one rate that plays at true speed."""

from pathlib import Path

from deploy.media.pictures import Pixels
from deploy.media.sources import Frame
from deploy.media.video import USUAL_FPS
from deploy.media.video_writer import VideoWriter

# A longer pause in a file is more likely a jump of its clock.
LONGEST_PAUSE_SECONDS = 60
# Frames that come faster than the rate are all kept, until the video lags by this much.
MOST_LAG_SECONDS = 0.5


class Recording:
    def __init__(self, path: Path, first: Frame, drawing: Pixels) -> None:
        self.path, self._last, self._drawing = path, first, drawing
        self._fps = first.fps or USUAL_FPS
        self._writer = VideoWriter(path, self._fps, *drawing.shape[:2])
        self._writer.write(drawing)
        self._due = 0.0  # where the last frame belongs, in frames of the video

    def continues_with(self, frame: Frame) -> bool:
        return frame.source == self._last.source and self._frames_until(frame) > 0

    def add(self, frame: Frame, drawing: Pixels) -> None:
        pause = (frame.seconds or 0) - (self._last.seconds or 0)
        # A camera's frames, and some files', have no time but their place.
        has_clock = pause > 0
        self._due += (
            min(pause, LONGEST_PAUSE_SECONDS) * self._fps
            if has_clock
            else self._frames_until(frame)
        )
        while self._writer.count < round(self._due):
            self._writer.write(self._drawing)
        if self._writer.count <= self._due + max(MOST_LAG_SECONDS * self._fps, 1):
            self._writer.write(drawing)
        self._last, self._drawing = frame, drawing

    def close(self) -> None:
        self._writer.close()

    def _frames_until(self, frame: Frame) -> int:
        return (frame.index or 0) - (self._last.index or 0)
