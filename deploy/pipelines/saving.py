"""Annotated pictures and videos, and the crops of boxes."""

from __future__ import annotations

import logging
import math
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from deploy.errors import DeployError
from deploy.media import pictures
from deploy.media.pictures import Pixels
from deploy.media.recording import Recording
from deploy.media.sources import Frame
from deploy.pipelines.naming import Names, class_folders, file_name, unused, utc_stamp

if TYPE_CHECKING:
    import deploy
    from deploy.tasks.base.result import Result

log = logging.getLogger(__name__)

KEPT_SUFFIXES = {".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"}
_CLOCK_SLACK_SECONDS = 1e-4  # a video's times are rounded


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
        pictures.save(path, drawing)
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
                pictures.save(path, crop)
        return paths

    def _folder_of(self, label: str, found: deploy.Detections) -> Path:
        if label not in self._classes:
            # By all of the model's labels, so that it does not depend on what was found first.
            labels = found.vocabulary.labels if found.vocabulary else ()
            self._classes = class_folders([*labels, *self._classes, label]) | self._classes
        return self._folder / self._classes[label]
