"""Events that wait on disk for their receivers."""

import sqlite3
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from deploy.errors import DeployError

_SET_UP = """
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
BEGIN EXCLUSIVE;
CREATE TABLE IF NOT EXISTS waiting (place INTEGER PRIMARY KEY AUTOINCREMENT, receiver, line);
CREATE INDEX IF NOT EXISTS by_receiver ON waiting (receiver, place);
COMMIT;
"""
_OLDEST = "FROM waiting WHERE receiver = ? ORDER BY place LIMIT ?"


class Spool:
    """Each receiver has a queue of its own. Any thread may use it, but only one process."""

    def __init__(self, path: Path, most: int) -> None:
        self._path, self._most, self._lock = path, most, threading.Lock()
        with self._explained():
            path.parent.mkdir(parents=True, exist_ok=True)
            self._base = sqlite3.connect(path, timeout=1, check_same_thread=False)
            self._base.executescript(_SET_UP)
            counts = self._base.execute("SELECT receiver, count(*) FROM waiting GROUP BY receiver")
            self.waiting = Counter[str](dict(counts))

    def add(self, receiver: str, lines: list[str]) -> int:
        """Gives how many of the oldest had to make room."""
        with self._explained():
            excess = max(0, self.waiting[receiver] + len(lines) - self._most)
            with self._base:
                self._base.executemany(
                    "INSERT INTO waiting VALUES (NULL, ?, ?)", [(receiver, x) for x in lines]
                )
                self._base.execute(
                    f"DELETE FROM waiting WHERE place IN (SELECT place {_OLDEST})",
                    (receiver, excess),
                )
            self.waiting[receiver] += len(lines) - excess
        return excess

    def oldest(self, receiver: str, count: int) -> list[tuple[int, str]]:
        with self._explained():
            return self._base.execute(f"SELECT place, line {_OLDEST}", (receiver, count)).fetchall()

    def remove(self, receiver: str, up_to: int) -> None:
        with self._explained():
            with self._base:
                gone = self._base.execute(
                    "DELETE FROM waiting WHERE receiver = ? AND place <= ?", (receiver, up_to)
                )
            self.waiting[receiver] -= gone.rowcount

    def close(self) -> None:
        with self._explained():
            self._base.close()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except (sqlite3.Error, OSError) as error:
            cause = "another `deploy run` has it" if "is locked" in str(error) else error
            raise DeployError(f"cannot use {self._path}: {cause}") from error
