"""Events that wait for their receivers: on disk, or in memory while the disk takes none."""

import logging
import sqlite3
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from deploy.site.database import Database, DatabaseFormat, InUseError, StorageError

log = logging.getLogger(__name__)

_SET_UP = """
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
BEGIN EXCLUSIVE;
CREATE TABLE IF NOT EXISTS waiting (place INTEGER PRIMARY KEY AUTOINCREMENT, receiver, line);
CREATE INDEX IF NOT EXISTS by_receiver ON waiting (receiver, place);
COMMIT;
"""
_LAYOUT = DatabaseFormat(".spool", _SET_UP, {"waiting": "json_valid(line)"}, is_small=True)
_OLDEST = "FROM waiting WHERE receiver = ? ORDER BY place LIMIT ? OFFSET ?"


class SpooledEvent(NamedTuple):
    number: int  # in its queue, for this run alone
    line: str


class Spool:
    """Any thread may use it, but only one process."""

    def __init__(self, path: Path, most: int) -> None:
        self.database, self.most = Database(path, _LAYOUT), most
        self.problem: str | None = None
        try:
            with self.database.transaction():
                return
        except InUseError:
            raise
        except StorageError as error:
            self.note(error)

    def note(self, error: StorageError | None) -> None:
        if error and not self.problem:
            log.warning("Events wait in memory, where a restart would lose them: %s.", error)
        self.problem = str(error) if error else None

    def close(self) -> None:
        self.database.close()


class Queue:
    """Rows on disk, the first of them perhaps done but not deleted, and then lines in memory."""

    def __init__(self, spool: Spool, name: str) -> None:
        self._spool, self._name, self._lock = spool, name, spool.database.lock
        self._stored = self._done = self._first = self._counted_opening = 0
        self.unsaved = deque[str]()
        self.save()

    def __len__(self) -> int:
        return self._stored - self._done + len(self.unsaved)

    def add(self, lines: Sequence[str]) -> int:
        """Gives how many of the oldest had to make room."""
        with self._lock:
            self.unsaved += lines
            self._drop(excess := max(0, len(self) - self._spool.most))
            self.save()
        return excess

    def oldest(self, count: int, skipped: int = 0) -> list[SpooledEvent]:
        with self._lock:
            lines: list[str] = []
            if skipped < self._stored - self._done:
                with self._spool.database.transaction() as base:
                    self._recount(base)
                    found = base.execute(
                        f"SELECT line {_OLDEST}", (self._name, count, self._done + skipped)
                    )
                    lines = [line for (line,) in found]
            start = max(0, skipped - self._stored + self._done)
            lines += islice(self.unsaved, start, start + count - len(lines))
            return [SpooledEvent(*each) for each in enumerate(lines, self._first + skipped)]

    def newest(self, count: int) -> list[str]:
        with suppress(StorageError):
            return [entry.line for entry in self.oldest(count, max(0, len(self) - count))][::-1]
        return []

    def remove_through(self, last: SpooledEvent) -> None:
        with self._lock:
            self._drop(max(0, last.number + 1 - self._first))
            self.save()

    def save(self) -> None:
        with self._lock:
            try:
                with self._spool.database.transaction() as base:
                    self._recount(base)
                    base.execute(
                        f"DELETE FROM waiting WHERE place IN (SELECT place {_OLDEST})",
                        (self._name, self._done, 0),
                    )
                    rows = ((self._name, line) for line in self.unsaved)
                    base.executemany("INSERT INTO waiting VALUES (NULL, ?, ?)", rows)
            except StorageError as error:
                self._spool.note(error)
                return
            if self.unsaved:
                self._spool.note(None)
            self._stored, self._done = len(self), 0
            self.unsaved.clear()

    def _drop(self, count: int) -> None:
        on_disk = min(count, self._stored - self._done)
        self._done, self._first = self._done + on_disk, self._first + count
        for _ in range(count - on_disk):
            self.unsaved.popleft()

    def _recount(self, base: sqlite3.Connection) -> None:
        """In a file that was opened anew. Numbers skip, so that what is under way removes none."""
        if self._counted_opening != (opening := self._spool.database.openings):
            query = "SELECT count(*) FROM waiting WHERE receiver = ?"
            self._first += len(self)
            (self._stored,), self._done = base.execute(query, (self._name,)).fetchone(), 0
            self._counted_opening = opening
