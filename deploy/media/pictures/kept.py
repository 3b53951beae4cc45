"""A way back to the picture that a result is of, which holds as little memory as it can."""

import os
import weakref
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from deploy.errors import InputError
from deploy.media.pictures.decoding import Decoded, Picture


class KeptFile:
    def __init__(self, path: Path) -> None:
        self._path = path.absolute()
        self._state = self._state_now()

    def get(self) -> Picture:
        if self._state_now() != self._state:
            raise InputError(f"{self._path} has changed or gone since it was run. Run it again.")
        return self._path

    def _state_now(self) -> tuple[int, int] | None:
        with suppress(OSError):
            status = self._path.stat()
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
    if isinstance(given, str | os.PathLike) and Path(given).is_file():
        return KeptFile(Path(given))
    if not is_needed:
        return KeptWeakly(given)
    if isinstance(given, bytes):
        return KeptCopy(given)
    may_change = isinstance(given, np.ndarray) and (
        given.flags.writeable or not given.flags.owndata
    )
    return KeptCopy(np.array(decoded) if may_change else decoded)
