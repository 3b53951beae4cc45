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
from deploy.media.recording import Recording
from deploy.media.sources import Frame

if TYPE_CHECKING:
    from deploy.tasks.base.result import Result

KEPT_SUFFIXES = {".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"}
# File systems allow 255 bytes, and a number and a suffix are still to come.
LONGEST_STEM_BYTES = 230


class Saver:
    def __init__(self, folder: Path, inputs: Iterable[Path]) -> None:
        self._folder = folder
        self._inputs = {_identity(path) for path in inputs} - {None}
        self._taken: set[str] = set()
        self._tries: Counter[str] = Counter()
        self._recording: Recording | None = None

    def save(self, frame: Frame, result: Result) -> Path:
        """Return where the drawing goes. A video appears there once it has ended."""
        drawing = result.draw(frame.picture)
        name = _file_name(frame.source)
        if frame.index is None or frame.is_page:
            self.close()
            stem = f"{name.stem}-page{frame.index}" if frame.is_page else name.stem
            return self._save_picture(stem, name.suffix, drawing, result)
        if not (self._recording and self._recording.continues_with(frame)):
            self.close()
            (path,) = self._claim(name.stem, ".mp4")
            self._recording = Recording(path, frame, drawing)
        else:
            self._recording.add(frame, drawing)
        return self._recording.path

    def close(self) -> None:
        recording, self._recording = self._recording, None
        if recording:
            recording.close()

    def _save_picture(self, stem: str, suffix: str, drawing: np.ndarray, result: Result) -> Path:
        suffix = suffix if suffix.lower() in KEPT_SUFFIXES else ".jpg"
        companions = result.companion_files()
        path, *others = self._claim(stem, suffix, *companions)
        for write, other in zip(companions.values(), others, strict=True):
            write(other)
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


def _file_name(source: str) -> PurePath:
    if urls.is_url(source):
        last_part = source.replace("***@", "").partition("?")[0].rstrip("/").rpartition("/")[2]
        return PurePath(re.sub(r"[^\w.-]+", "-", last_part).strip(".") or "stream")
    return PurePath(source)


def _identity(path: Path) -> tuple[int, int] | None:
    """The same for every name of one file."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino
