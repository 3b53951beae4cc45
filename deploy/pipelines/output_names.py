"""Names for output files that harm no input and no other output."""

import hashlib
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from datetime import datetime, timezone
from pathlib import Path, PurePath

from deploy.media import url_names, urls

# File systems allow 255 bytes, and a number, a time and a suffix are still to come.
_LONGEST_STEM_BYTES = 190
# What some file system refuses in a name or drops from it, and what hides a folder.
_UNFIT = re.compile(r'[\x00-\x1f\x7f\ud800-\udfff\s/\\:*?"<>|]+|^\.+|\.+$')
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)


class Names:
    def __init__(self, inputs: Iterable[Path], taken: Iterable[Path] = ()) -> None:
        self._inputs = {_identity(path) for path in inputs} - {None}
        self._taken = set(map(_folded, taken))
        self._tries: Counter[Path] = Counter()

    def claim(self, folder: Path, stem: str, *suffixes: str) -> list[Path]:
        """The first of stem, stem-2, stem-3… that is free with all of the suffixes."""
        wanted = folder / (stem + suffixes[0])
        while True:
            self._tries[wanted] += 1
            number = "" if self._tries[wanted] == 1 else f"-{self._tries[wanted]}"
            paths = [folder / f"{stem}{number}{suffix}" for suffix in suffixes]
            names = set(map(_folded, paths))
            if self._taken.isdisjoint(names) and self._inputs.isdisjoint(map(_identity, paths)):
                self._taken |= names
                return paths


def unused(folder: Path, stem: str, suffix: str) -> Path:
    """For a live source, whose files replace nothing and are too many to remember."""
    path, number = folder / (stem + suffix), 1
    while os.path.lexists(path):
        path = folder / f"{stem}-{(number := number + 1)}{suffix}"
    return path


def file_name(source: str) -> PurePath:
    """Of a source's outputs."""
    if urls.is_url(source):
        return PurePath(plain(url_names.file_name(source), "stream"))
    name = PurePath(source)
    return PurePath(_cut(name.stem) + name.suffix)


def plain(text: str, if_nothing: str) -> str:
    """A user's words as one part of a path."""
    return _cut(re.sub(r"[^\w.-]+", "-", text).strip(".-")) or if_nothing


def class_folders(labels: Iterable[str]) -> dict[str, str]:
    """A folder's name for each of a model's labels. No file system takes two for one."""
    wanted = {label: _cut(_UNFIT.sub("-", label.strip())) for label in labels}
    # Only these may go without a tag: nothing but their spaces has changed.
    whole = {x for x, name in wanted.items() if name and name == "-".join(x.split())}
    claims = Counter(_caseless(wanted[label]) for label in whole)

    def folder(label: str, name: str) -> str:
        is_own = claims[_caseless(name)] == 1 or label == _caseless(name)
        if label in whole and is_own and not _WINDOWS_DEVICE.match(name):
            return name
        tag = hashlib.sha256(label.encode(errors="backslashreplace")).hexdigest()[:8]
        return f"{name.replace('.', '-').strip('-')}-{tag}".lstrip("-")

    return {label: folder(label, name) for label, name in wanted.items()}


def _caseless(name: str) -> str:
    return unicodedata.normalize("NFC", name.casefold())


def utc_stamp(unix_time: float) -> str:
    """Unlike local time, it never repeats an hour."""
    return f"{datetime.fromtimestamp(unix_time, timezone.utc):%Y%m%dT%H%M%SZ}"


def _cut(stem: str) -> str:
    while len(os.fsencode(stem)) > _LONGEST_STEM_BYTES:
        stem = stem[:-1]
    return stem


def _folded(path: Path) -> str:
    """Memory cards and Macs take A.jpg and a.jpg for one file, and a folder has many spellings."""
    return str(Path(os.path.realpath(path.parent), path.name)).casefold()


def _identity(path: Path) -> tuple[int, int] | None:
    """The same for every name of one file."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino
