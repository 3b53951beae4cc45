"""An SQLite file that a site can run without, while its disk is full, and that may be damaged."""

import logging
import os
import sqlite3
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from deploy.errors import DeployError
from deploy.pipelines.output_names import unused, utc_stamp
from deploy.support.wording import counted

log = logging.getLogger(__name__)

_MAGIC = b"SQLite format 3\0"
_SMALLEST_PAGE = 512


class StorageError(DeployError):
    """The file cannot be used now. It is tried again at the next use."""


class InUseError(StorageError):
    """Another process has the file."""


class DatabaseFormat(NamedTuple):
    suffix: str  # of the file's default name
    set_up: str
    salvaged: Mapping[str, str]  # the tables worth saving from damage, each with a row's test
    is_small: bool = False  # enough to be checked whole at each start


class Database:
    """Any thread may use it. `openings` counts up whenever the rows may be others than before."""

    def __init__(self, path: Path, layout: DatabaseFormat) -> None:
        self.path, self.openings, self.lock = path, 0, threading.RLock()
        self._layout, self._is_closed = layout, False
        self._connection: sqlite3.Connection | None = None

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self.lock:
            try:
                with (connection := self._connection or self._open()):
                    yield connection
            except (sqlite3.Error, OSError) as error:
                if _is_damage(error):
                    self._disconnect()
                    with suppress(OSError, sqlite3.Error):
                        self._replace(error)
                if "is locked" in str(error):
                    raise InUseError(f"another `deploy run` has {self.path}") from error
                cause = getattr(error, "strerror", None) or error
                raise StorageError(f"cannot use {self.path}: {cause}") from error

    def close(self, last_statement: str = "") -> None:
        self._is_closed = True  # to a thread that was stuck, and wakes later
        self._disconnect(last_statement)

    def _disconnect(self, last_statement: str = "") -> None:
        with self.lock:
            if connection := self._connection:
                self._connection = None
                with suppress(sqlite3.Error), closing(connection):
                    connection.executescript(last_statement)

    def _open(self) -> sqlite3.Connection:
        if self._is_closed:
            raise sqlite3.ProgrammingError("it is closed")
        self.path.parent.mkdir(parents=True, exist_ok=True)
        try:
            self._connect()
        except sqlite3.Error as error:
            if not _is_damage(error):
                raise
            self._replace(error)
        assert self._connection
        return self._connection

    def _connect(self) -> None:
        connection = sqlite3.connect(self.path, timeout=1, check_same_thread=False)
        try:
            # SQLite reads a page that was cut short as if it ended in zeros.
            if self.path.stat().st_size % _SMALLEST_PAGE:
                raise sqlite3.DatabaseError("it is cut short")
            connection.executescript(self._layout.set_up)
            if self._layout.is_small and next(connection.execute("PRAGMA quick_check")) != ("ok",):
                raise sqlite3.DatabaseError("its pages do not agree")
        except BaseException:
            connection.close()
            raise
        self._connection, self.openings = connection, self.openings + 1

    def _replace(self, damage: Exception) -> None:
        """Keep the damaged file under another name, and go on with what can be read of it."""
        if self.path.suffix != self._layout.suffix:
            with self.path.open("rb") as file:
                if not _MAGIC.startswith(file.read(len(_MAGIC))):
                    raise DeployError(f"{self.path} is another kind of file. Name a new one.")
        kept = unused(self.path.parent, f"{self.path.name}.damaged-{utc_stamp(time.time())}", "")
        for ending in ("-wal", "-shm", ""):
            with suppress(FileNotFoundError):
                os.rename(f"{self.path}{ending}", f"{kept}{ending}")  # noqa: PTH104
        self._connect()
        saved = sum(self._salvage(kept, *each) for each in self._layout.salvaged.items())
        log.warning(
            "%s was damaged (%s), and is kept as %s. The new file has %s from it.",
            self.path,
            damage,
            kept.name,
            counted(saved, "row"),
        )

    def _salvage(self, damaged: Path, table: str, is_sound: str) -> int:
        assert self._connection
        count, address = 0, f"{damaged.absolute().as_uri()}?mode=ro"
        with (
            self._connection,
            suppress(sqlite3.Error),
            closing(sqlite3.connect(address, uri=True)) as source,
        ):
            source.execute("PRAGMA writable_schema = ON")  # or it refuses a file that is too short
            for row in source.execute(f"SELECT * FROM {table} WHERE {is_sound}"):
                marks = ", ".join("?" * len(row))
                self._connection.execute(f"INSERT OR IGNORE INTO {table} VALUES ({marks})", row)
                count += 1
        return count


def _is_damage(error: Exception) -> bool:
    """Its subclasses are for a full disk, a lock and the like."""
    return type(error) is sqlite3.DatabaseError
