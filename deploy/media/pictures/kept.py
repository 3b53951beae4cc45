"""A way back to the picture that a result is of, which holds as little memory as it can."""

import os
import weakref
from contextlib import suppress
from pathlib import Path
from stat import S_ISREG
from typing import Any

import numpy as np

from deploy.errors import InputError
from deploy.media.pictures.decoding import Decoded, Picture


class KeptFile:
    def __init__(self, path: Path, state: tuple[int, int]) -> None:
        self._path, self._state = path.absolute(), state

    def get(self) -> Picture:
        if _state_of(self._path) != self._state:
            raise InputError(f"{self._path} has changed or gone since it was run. Run it again.")
        return self._path


def _state_of(path: Path) -> tuple[int, int] | None:
    """None unless it is a plain file, which can be read twice."""
    with suppress(OSError):
        if S_ISREG((status := path.stat()).st_mode):
            return status.st_size, status.st_mtime_ns
    return None


class KeptCopy:
    def __init__(self, picture: Any) -> None:
        self._picture = picture

    def get(self) -> Any:
        return self._picture


class KeptWeakly:
    """For as long as its owner keeps it."""

    def __init__(self, picture: Any = None) -> None:
        self._reference = None
        with suppress(TypeError):  # such as bytes
            self._reference = weakref.ref(picture)

    def get(self) -> Any:
        if (picture := self._reference and self._reference()) is None:
            raise InputError("the picture is gone")
        return picture

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return KeptWeakly, ()


Kept = KeptFile | KeptCopy | KeptWeakly


def keep(given: Picture, decoded: Decoded, is_needed: bool) -> Kept:
    """One that `is_needed` outlives whatever its owner does with it."""
    if isinstance(given, str | os.PathLike) and (state := _state_of(path := Path(given))):
        return KeptFile(path, state)
    if not is_needed:
        return KeptWeakly(given)
    if isinstance(given, bytes):
        return KeptCopy(given)
    may_change = isinstance(given, np.ndarray) and (
        given.flags.writeable or not given.flags.owndata
    )
    return KeptCopy(np.array(decoded) if may_change else decoded)
