"""Atomic writes: a file is written in a hidden folder, and takes its name once it is whole."""

import os
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from deploy.errors import DeployError

if sys.platform != "win32":
    import fcntl

_PREFIX = ".draft-"
# Marks a folder whose writer locks it, so that a free lock means a dead writer.
_LOCKED = ".locked"
_ABANDONED_SECONDS = 3600
# Listing a crowded folder at every write would take quadratic time.
_MOST_SHARE_OF_TIME = 0.02
_next_sweep: dict[Path, float] = {}


@contextmanager
def temporary_folder(parent: Path) -> Iterator[Path]:
    _sweep(parent)
    folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        with suppress(OSError):  # not every file system has locks
            stack.enter_context(_locked(folder))
            (folder / _LOCKED).touch()
        yield folder


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    handle = os.open(folder, os.O_RDONLY)  # Windows refuses this
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(handle)


def _sweep(parent: Path) -> None:
    if (start := time.monotonic()) < _next_sweep.get(parent, 0):
        return
    for folder in parent.glob(f"{_PREFIX}*"):
        with suppress(OSError):
            if _is_abandoned(folder):
                shutil.rmtree(folder)
    _next_sweep[parent] = start + (time.monotonic() - start) / _MOST_SHARE_OF_TIME


def _is_abandoned(folder: Path) -> bool:
    if (folder / _LOCKED).exists():
        with _locked(folder):
            return True
    written = max(path.stat().st_mtime for path in (folder, *folder.iterdir()))
    return time.time() - written > _ABANDONED_SECONDS


@contextmanager
def atomic_write(path: Path, is_durable: bool = True) -> Iterator[Path]:
    """Give a temporary path to write. It takes the real one's place once it is whole.

    What has a checksum and can be made again need not wait for the disk, to survive a power cut.
    """
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with temporary_folder(path.parent) as folder:
            temporary = folder / path.name
            yield temporary
            if is_durable:
                with temporary.open("rb+") as file:
                    os.fsync(file.fileno())
            temporary.replace(path)
    except OSError as error:
        raise DeployError(f"cannot write {path}: {error.strerror or error}") from error
