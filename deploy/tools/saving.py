"""Annotated pictures and videos in one folder, under names that harm no input."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path, PurePath
from typing import TYPE_CHECKING

import numpy as np

from deploy.media import pictures, urls
from deploy.media.sources import Frame
from deploy.media.video import VideoWriter
from deploy.results import Mask

if TYPE_CHECKING:
    from deploy.results import Result

KEPT_SUFFIXES = {".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"}
MASK_SUFFIX = ".mask.png"
# File systems allow 255 bytes, and a number and a suffix are still to come.
LONGEST_STEM_BYTES = 230


class Saver:
    def __init__(self, folder: Path, inputs: Iterable[Path]) -> None:
        self._folder = folder
        self._inputs = {_identity(path) for path in inputs} - {None}
        self._taken: set[str] = set()
        self._tries: Counter[str] = Counter()
        self._recording: _Recording | None = None

    def save(self, frame: Frame, result: Result) -> Path:
        """Return where the drawing goes. A video appears there once it has ended."""
        drawing = result.draw(frame.picture)
        if frame.index is None:
            self.close()
            return self._save_picture(frame.source, drawing, result)
        if not (self._recording and self._recording.continues_with(frame.source, frame.index)):
            self.close()
            (path,) = self._claim(_file_name(frame.source).stem, ".mp4")
            writer = VideoWriter(path, frame.fps, *drawing.shape[:2])
            self._recording = _Recording(frame.source, path, writer)
        self._recording.add(frame.index, drawing)
        return self._recording.path

    def close(self) -> None:
        recording, self._recording = self._recording, None
        if recording:
            recording.writer.close()

    def _save_picture(self, source: str, drawing: np.ndarray, result: Result) -> Path:
        name = _file_name(source)
        suffix = name.suffix if name.suffix.lower() in KEPT_SUFFIXES else ".jpg"
        if isinstance(result, Mask):
            path, mask_path = self._claim(name.stem, suffix, MASK_SUFFIX)
            result.save_png(mask_path)
        else:
            (path,) = self._claim(name.stem, suffix)
        pictures.save(path, drawing)
        return path

    def _claim(self, stem: str, *suffixes: str) -> list[Path]:
        """The first of stem, stem-2, stem-3… that is free with all of the suffixes."""
        while len(os.fsencode(stem)) > LONGEST_STEM_BYTES:
            stem = stem[:-1]
        wanted = stem + suffixes[0]
        while True:
            self._tries[wanted] += 1
            number = "" if self._tries[wanted] == 1 else f"-{self._tries[wanted]}"
            paths = [self._folder / f"{stem}{number}{suffix}" for suffix in suffixes]
            # Folded, because memory cards and Macs take A.jpg and a.jpg for one file.
            names = {path.name.casefold() for path in paths}
            if self._taken.isdisjoint(names) and self._inputs.isdisjoint(map(_identity, paths)):
                self._taken |= names
                return paths


class _Recording:
    def __init__(self, source: str, path: Path, writer: VideoWriter) -> None:
        self.source, self.path, self.writer = source, path, writer
        self._last_index: int | None = None

    def continues_with(self, source: str, index: int) -> bool:
        return source == self.source and (self._last_index is None or index > self._last_index)

    def add(self, index: int, drawing: np.ndarray) -> None:
        # Standing in for dropped frames keeps a live recording at the speed of life.
        for _ in range(1 if self._last_index is None else index - self._last_index):
            self.writer.write(drawing)
        self._last_index = index


def _file_name(source: str) -> PurePath:
    if urls.is_url(source):
        last_part = source.rpartition("@")[2].partition("?")[0].rstrip("/").rpartition("/")[2]
        return PurePath(re.sub(r"[^\w.-]+", "-", last_part).strip(".") or "stream")
    return PurePath(source)


def _identity(path: Path) -> tuple[int, int] | None:
    """The same for every name of one file."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino
