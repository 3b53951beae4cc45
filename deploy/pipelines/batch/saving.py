"""Annotated pictures and videos, and the crops of boxes."""

from __future__ import annotations

import logging
import math
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from deploy.errors import DeployError
from deploy.media.pictures import decoding
from deploy.media.pictures.decoding import Pixels
from deploy.media.sources import Frame
from deploy.media.video.reader import USUAL_FPS
from deploy.media.video.writer import VideoWriter
from deploy.pipelines.output_names import Names, class_folders, file_name, unused, utc_stamp

if TYPE_CHECKING:
    import deploy
    from deploy.tasks.base.result import Result

log = logging.getLogger(__name__)

KEPT_SUFFIXES = {".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"}
_CLOCK_SLACK_SECONDS = 1e-4  # a video's times are rounded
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


class Saver:
    def __init__(self, folder: Path, names: Names, segment_seconds: float | None = None) -> None:
        self._folder, self._names, self._segment_seconds = folder, names, segment_seconds
        self._recording: Recording | None = None
        self._started, self._is_live = 0.0, False

    def save(self, frame: Frame, result: Result) -> Path:
        """Return where the drawing goes. A video appears there once it has ended."""
        drawing, name = result.draw(frame.picture), file_name(frame.source)
        if frame.index is None or frame.is_page:
            self.close()
            stem = f"{name.stem}-page{frame.index}" if frame.is_page else name.stem
            return self._save_picture(stem, name.suffix, drawing, result)
        seconds = frame.clock or frame.index / (frame.fps or math.inf)
        is_full = abs(seconds - self._started) + _CLOCK_SLACK_SECONDS >= (
            self._segment_seconds or math.inf
        )
        if self._recording and self._recording.continues_with(frame) and not is_full:
            self._recording.add(frame, drawing)
        else:
            self.close()
            path, self._started = self._video_path(name.stem, frame, seconds), seconds
            self._recording, self._is_live = Recording(path, frame, drawing), bool(frame.received)
        return self._recording.path

    def close(self) -> None:
        recording, self._recording = self._recording, None
        if recording:
            with closing(recording):
                if self._is_live and recording.path.exists():  # another run's, made meanwhile
                    _move_aside(recording.path)

    def _video_path(self, stem: str, frame: Frame, seconds: float) -> Path:
        if self._segment_seconds and frame.received:
            return unused(self._folder, f"{stem}-{utc_stamp(frame.received)}", ".mp4")
        if self._segment_seconds:
            minutes, rest = divmod(int(seconds + _CLOCK_SLACK_SECONDS), 60)
            stem += f"-{minutes // 60:02}h{minutes % 60:02}m{rest:02}s"
        (path,) = self._names.claim(self._folder, stem, ".mp4")
        if frame.received and path.exists():
            _move_aside(path)
        return path

    def _save_picture(self, stem: str, suffix: str, drawing: Pixels, result: Result) -> Path:
        suffix = suffix if suffix.lower() in KEPT_SUFFIXES else ".jpg"
        companions = result.companion_files()
        path, *others = self._names.claim(self._folder, stem, suffix, *companions)
        for write, other in zip(companions.values(), others, strict=True):
            write(other)
        decoding.save(path, drawing)
        return path


def _move_aside(path: Path) -> None:
    """What a camera saw cannot be had again."""
    try:
        aside = unused(path.parent, f"{path.stem}-until-{utc_stamp(path.stat().st_mtime)}", ".mp4")
        path.rename(aside)
    except OSError as error:
        raise DeployError(f"cannot move the earlier {path} aside: {error.strerror}") from error
    log.info("The earlier %s is now %s.", path, aside.name)


class CropSaver:
    """A folder for each class, as a classifier's training wants them."""

    def __init__(self, folder: Path, names: Names) -> None:
        self._folder, self._names = folder, names
        self._classes: dict[str, str] = {}

    def save(self, frame: Frame, found: deploy.Detections) -> list[Path | None]:
        """None for a box that holds no pixel."""
        parts = [file_name(frame.source).stem, frame.received and utc_stamp(frame.received)]
        stem = "-".join(str(part) for part in (*parts, frame.index) if part is not None)
        paths: list[Path | None] = []
        for row, crop in enumerate(found.crops(frame.picture) if len(found) else []):
            paths.append(None)
            if crop.size:
                folder = self._folder_of(found.names[row], found)
                place = folder, f"{stem}-{row}", ".jpg"
                path = paths[row] = (
                    unused(*place) if frame.received else self._names.claim(*place)[0]
                )
                decoding.save(path, crop)
        return paths

    def _folder_of(self, label: str, found: deploy.Detections) -> Path:
        if label not in self._classes:
            # By all of the model's labels, so that it does not depend on what was found first.
            labels = found.vocabulary.labels if found.vocabulary else ()
            self._classes = class_folders([*labels, *self._classes, label]) | self._classes
        return self._folder / self._classes[label]
