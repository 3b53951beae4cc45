"""Whatever a user names as input, turned into frames one at a time."""

from __future__ import annotations

import glob
import os
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from PIL import Image

from deploy.errors import InputError
from deploy.media import url_names, urls
from deploy.media.suffixes import (
    COMPANION_SUFFIXES,
    MEDIA_SUFFIXES,
    PICTURE_SUFFIXES,
    STREAMING_SUFFIXES,
    VIDEO_SUFFIXES,
)

if TYPE_CHECKING:
    from deploy.media.pictures.decoding import Picture

# A picture, a path, a pattern, a camera's number, a URL, or an iterable of those.
Source = Any


@dataclass
class Frame:
    source: str  # safe to print: it holds no password
    picture: Picture  # a picture file stays a path, so that the workers decode it
    index: int | None = None  # the place in a video; a live source skips what it dropped
    fps: float | None = None
    seconds: float | None = None  # by a video file's own clock
    is_page: bool = False  # of a TIFF or a GIF, and `index` counts those
    received: float | None = None  # Unix time, if the source is live
    read_again: Callable[[], Picture] | None = field(default=None, compare=False)
    steady: float | None = None  # when it was received, by time.monotonic

    @property
    def time(self) -> float | None:
        return self.received or self.seconds

    @property
    def clock(self) -> float | None:
        """Seconds for durations, which setting the computer's clock does not move."""
        return self.time if self.steady is None else self.steady


@dataclass
class Unreadable:
    """A source that gave no frames, or broke off."""

    source: str
    error: InputError


def frames(source: Source, goes_on: bool = False) -> Generator[Frame, None, None]:
    """Read lazily. Closing the generator releases the file or the camera.

    If it `goes_on`, an unreadable source gives a frame with its error in place of a picture.
    """
    with closing(frames_and_failures(source)) as items:
        for item in items:
            if not isinstance(item, Unreadable):
                yield item
            elif goes_on:
                yield Frame(item.source, cast("Picture", item.error))
            else:
                raise item.error


def one_frame_each(paths: Iterable[Path]) -> Iterator[Frame]:
    """A source that reads files as `predict` does, for whoever pairs the results with them."""
    return (Frame(str(path), path, read_again=path.absolute) for path in paths)


def frames_and_failures(source: Source) -> Generator[Frame | Unreadable, None, None]:
    """Like `frames`, but the sources after an unreadable one are still read."""
    for position, single in enumerate(expand(source)):
        if isinstance(single, Frame | Unreadable):
            yield single
            continue
        is_named = isinstance(single, int | str | Path)
        name = name_of(single) if is_named else f"picture {position}"
        is_one_page = isinstance(single, np.ndarray) or (
            isinstance(single, Image.Image) and not _is_whole(single, source)
        )
        try:
            with closing(_read(single, name)) as read:
                for frame in read:
                    may_have_pages = frame.index is None and not is_one_page
                    yield from _pages(frame) if may_have_pages else [frame]
        except InputError as error:
            yield Unreadable(name, error)


def _is_whole(image: Image.Image, source: Source) -> bool:
    """Rather than one of its pages: an iterator may be turning them itself."""
    return isinstance(source, Image.Image | list | tuple) and image.tell() == 0


def expand(source: Source) -> Iterator[Source]:
    """Open up iterables, folders and patterns. What names a file comes out as a `Path`."""
    if _is_camera(source) or urls.is_url(source):
        yield source
    elif urls.is_mistyped(source):
        name = name_of(source)
        remedy = "A URL is a string that begins with its scheme and ://, as in rtsp://camera/stream"
        yield Unreadable(name, InputError(f"{name} is neither a file nor a URL. {remedy}"))
    elif isinstance(source, str | os.PathLike):
        path = Path(source)
        if os.path.isdir(source):  # noqa: PTH112 (Path.is_dir raises where access is denied)
            yield from _or_explain(_files_under(path), path, "holds no pictures or videos")
        elif _is_pattern(source):
            yield from _or_explain(_files_matching(path), path, "matches no picture or video")
        else:
            yield path
    elif _is_collection(source):
        for part in source:
            yield from expand(part)
    else:
        yield source


def pictures_in(folder: Path) -> list[Path]:
    if not folder.exists():
        raise InputError(f"{folder} does not exist")
    found = [path for path in expand(folder) if is_picture_file(path)]
    if not found:
        raise InputError(f"{folder} holds no pictures")
    return found


def is_live(source: Source) -> bool:
    """Whether frames arrive at their own pace. An iterator is not looked into."""
    if isinstance(source, list | tuple):
        return any(map(is_live, source))
    if urls.is_url(source):
        is_file = urls.suffix(source) in MEDIA_SUFFIXES - STREAMING_SUFFIXES
        return not (is_file and urls.is_http(source))
    return _is_camera(source)


def is_picture_file(single: Source) -> bool:
    """Of what `expand` gives. A file with an unknown suffix is left to the picture decoder."""
    return (
        isinstance(single, Path)
        and single.suffix.lower() not in VIDEO_SUFFIXES
        and not _is_camera(single)
    )


def name_of(single: int | str | Path) -> str:
    if urls.is_url(single):
        return url_names.name_of(str(single))
    if urls.is_mistyped(single):
        return url_names.all_hidden(str(single))
    return f"camera {single}" if _is_camera_number(single) else str(single)


def _read(single: Source, name: str) -> Generator[Frame, None, None]:
    if not isinstance(single, int | str | Path):
        yield Frame(name, single)
    elif isinstance(single, Path) and is_picture_file(single):
        yield Frame(name, single, read_again=single.absolute)
    elif is_live(single):
        from deploy.media.video.live import LiveReader

        with closing(LiveReader(single, name)) as reader:
            for index, picture, received, steady in reader:
                yield Frame(name, picture, index, reader.fps, received=received, steady=steady)
    elif isinstance(single, str) and urls.suffix(single) in PICTURE_SUFFIXES:
        yield Frame(name, urls.download(single, name))
    else:
        from deploy.media.video.reader import VideoReader, frame_at

        with closing(VideoReader(single, name)) as video:
            for index, picture in enumerate(video):
                again = partial(frame_at, single, index) if isinstance(single, Path) else None
                yield Frame(name, picture, index, video.fps, video.seconds, read_again=again)


def _pages(frame: Frame) -> Iterator[Frame]:
    """Each page must be decoded before the next is taken."""
    from deploy.media.pictures.decoding import explained, opened, page_at
    from deploy.media.pictures.header import has_pages, turn_pages

    picture, is_paged = frame.picture, False
    with ExitStack() as stack:
        with suppress(InputError), explained(frame.source):  # the decoder will report it
            if isinstance(picture, Path) and picture.is_fifo():  # which can be read only once
                frame = Frame(frame.source, picture := picture.read_bytes())
            is_open = isinstance(picture, Image.Image)
            image: Any = picture if is_open else stack.enter_context(opened(picture))
            is_paged = has_pages(image)
        if is_paged:
            path = picture.absolute() if isinstance(picture, Path) else None
            with explained(frame.source):
                try:
                    for index, page in enumerate(turn_pages(image)):
                        again = partial(page_at, path, index) if path else None
                        yield Frame(frame.source, page, index, is_page=True, read_again=again)
                finally:
                    image.seek(0)  # as its owner gave it
            return
    yield frame


def _is_camera(source: Source) -> bool:
    if _is_camera_number(source):
        return True
    return isinstance(source, str | Path) and str(source).startswith(("/dev/video", "/dev/v4l/"))


def _is_camera_number(source: Source) -> bool:
    if isinstance(source, str):
        return source.isdecimal() and not os.path.lexists(source)
    return isinstance(source, int)


def _is_pattern(source: str | os.PathLike[str]) -> bool:
    return any(mark in os.fspath(source) for mark in "*?[") and not os.path.lexists(source)


def _is_collection(source: Source) -> bool:
    return isinstance(source, Iterable) and not isinstance(
        source, bytes | bytearray | memoryview | np.ndarray
    )


def _files_under(folder: Path) -> Iterator[Path | Unreadable]:
    try:
        with os.scandir(folder) as listing:
            # Links to folders are not followed, because they may form a loop.
            entries = sorted((each.name, each.is_dir(follow_symlinks=False)) for each in listing)
    except OSError as error:
        yield Unreadable(str(folder), InputError(f"cannot list {folder}: {error.strerror}"))
        return
    for name, is_folder in entries:
        path = folder / name
        if name.startswith("."):
            continue
        if is_folder:
            yield from _files_under(path)
        elif _is_media(path):
            yield path


def _is_media(path: Path) -> bool:
    suffix = path.suffix.lower()
    if suffix not in MEDIA_SUFFIXES and suffix not in COMPANION_SUFFIXES:
        warnings.warn(
            f"Files that end in {suffix} are skipped: that names no picture or video known here.",
            stacklevel=1,
        )
    return suffix in MEDIA_SUFFIXES


def _files_matching(pattern: Path) -> Iterator[Path | Unreadable]:
    # `**` reaches into folders by itself: opening them too would give their files twice.
    opens_folders = "**" not in pattern.parts
    for match in sorted(glob.iglob(str(pattern), recursive=True)):  # noqa: PTH207 (may be absolute)
        path = Path(match)
        if path.is_dir():
            yield from _files_under(path) if opens_folders else ()
        elif _is_media(path):
            yield path


def _or_explain(
    found: Iterable[Path | Unreadable], path: Path, problem: str
) -> Iterator[Path | Unreadable]:
    empty = True
    for item in found:
        empty = False
        yield item
    if empty:
        yield Unreadable(str(path), InputError(f"{path} {problem}"))
