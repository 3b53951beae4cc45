"""Keep a running site's record. What cannot be written waits in memory until it can."""

import json
import logging
import math
import os
import sqlite3
import sys
import threading
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from datetime import datetime
from typing import Any, NamedTuple
from uuid import uuid4

from deploy.errors import DeployError
from deploy.media.sources import is_live
from deploy.site.database import Database, StorageError
from deploy.site.record import reader, tables
from deploy.site.record.tables import PAGE_BYTES, QUARTER_SECONDS
from deploy.site.schema import CameraSection, Site

if sys.platform != "win32":
    import fcntl

log = logging.getLogger(__name__)

Event = dict[str, Any]
Series = tuple[str, str]  # a place, and a line's side or a zone's "entered"

_SECONDS_BETWEEN_WRITES = 10  # with no event; a kill loses that much of the time watched
_LONGEST_LOOK_SECONDS = 60
_LATEST, _MOST_UNSAVED_EVENTS = 30, 10_000
_MOST_LOG_BYTES, _USUAL_EVENT_BYTES = 4_000_000, 300


class _Cell(NamedTuple):
    quarter: int
    series: Series
    frame: int = -1  # of a recording's event


class CameraRecord:
    """One camera's part. `totals` and `since` are as they were when this run began."""

    def __init__(self, record: "SiteRecord", name: str, section: CameraSection) -> None:
        self.name, self.is_live, self._record = name, is_live(section.source), record
        self.series: list[Series] = section.series()
        self.totals, self.since = dict.fromkeys(self.series, 0), time.time()
        self.added, self.inside = Counter[Series](), Counter[str]()  # in this run
        self.recording, self.is_finished = "", False
        self.unsaved: defaultdict[_Cell, list[float]] = defaultdict(lambda: [0, 0])
        self.sizes: dict[tuple[str, str], tuple[int, int]] = {}  # by place and points

    def saw(self, unix_time: float, seconds: float) -> None:
        """The camera was watched for so long, up to that time."""
        quarter, seconds = int(unix_time // QUARTER_SECONDS), min(seconds, _LONGEST_LOOK_SECONDS)
        own = min(seconds, unix_time % QUARTER_SECONDS)
        with self._record.counting:
            for at, part in ((quarter, own), (quarter - 1, seconds - own)):
                for series in self.series if part > 0 else ():
                    self.unsaved[_Cell(at, series)][1] += part

    def size_for(self, place: str, points: Any, size: tuple[int, int]) -> tuple[int, int]:
        """Of the first picture on which a place had these points. A recording's is not kept."""
        with self._record.counting:
            return self.sizes.setdefault((place, reader.as_text(points)), size)

    def finish(self) -> None:
        """A recording has been played to its end."""
        self.is_finished = True

    def count(self, event: Event) -> None:
        if event["event"] in ("entered", "exited"):
            self.inside[event["zone"]] += 1 if event["event"] == "entered" else -1
        if event["event"] == "crossed":
            series = event["line"], event["direction"]
        elif event["event"] == "entered":
            series = event["zone"], "entered"
        else:
            return
        quarter = int(datetime.fromisoformat(event["time"]).timestamp() // QUARTER_SECONDS)
        self.added[series] += 1
        self.unsaved[_Cell(quarter, series, -1 if self.is_live else event["frame"])][0] += 1


class SiteRecord:
    """One thread writes it. Cameras never wait for its disk."""

    def __init__(self, site: Site) -> None:
        assert site.record.file
        self.counting = threading.Lock()  # held over memory alone
        self.cameras = {name: CameraRecord(self, name, x) for name, x in site.cameras.items()}
        self.latest = deque[Event](maxlen=_LATEST)
        self.retired: list[tuple[str, str, str]] = []  # what the site's file no longer counts
        self.last_run: float | None = None  # when an earlier run last wrote
        self.problem: str | None = None
        self._is_live = any(camera.is_live for camera in self.cameras.values())
        log_bytes = int(min(site.record.max_size / 16, _MOST_LOG_BYTES))
        self._most_bytes = site.record.max_size - 4 * log_bytes
        self._database = Database(site.record.file, tables.layout(log_bytes))
        self._lines = deque[str](maxlen=_MOST_UNSAVED_EVENTS)
        self._ids: dict[tuple[str, Series], int] = {}
        self._play, self._known_opening, self._written = uuid4().hex, 0, -math.inf
        with ExitStack() as stack:
            self._keep_others_out(stack)
            stack.callback(self._database.close, "PRAGMA journal_mode = DELETE")  # for any reader
            self._attempt(self._recall)
            self._open = stack.pop_all()

    def camera(self, name: str, recording: str | None) -> CameraRecord:
        """`recording` is the same for every copy of a video file, and None for a live camera."""
        self.cameras[name].recording = recording or ""
        return self.cameras[name]

    def add(self, events: Sequence[Event], lines: Sequence[str]) -> None:
        """When it returns they are on disk, if they can be."""
        with self.counting:
            for event, line in zip(events, lines, strict=True):
                (camera := self.cameras[event["camera"]]).count(event)
                self.latest.append(event)
                if camera.is_live:
                    self._lines.append(line)
        self.write()

    def write_if_due(self) -> None:
        if time.monotonic() > self._written + _SECONDS_BETWEEN_WRITES:
            self.write()

    def write(self) -> None:
        self._written = time.monotonic()
        with self.counting:
            taken = {x: {k: v[:] for k, v in x.unsaved.items()} for x in self.cameras.values()}
            sizes = [
                (x.name, *key, *size) for x in taken if x.is_live for key, size in x.sizes.items()
            ]

        def store(base: sqlite3.Connection) -> None:
            for camera, cells in taken.items():
                (self._add_counts if camera.is_live else self._add_play)(base, camera, cells)
            base.executemany("INSERT OR IGNORE INTO sizes VALUES (?, ?, ?, ?, ?)", sizes)
            base.executemany("INSERT INTO events VALUES (NULL, ?)", zip(self._lines))
            if self._is_live:
                base.execute("REPLACE INTO facts VALUES ('written', ?)", (time.time(),))
            self._prune(base)

        self._attempt(store)
        if not self.problem:
            self._lines.clear()
            self._forget(taken)

    def today(self) -> list[dict[str, Any]]:
        """By the hour."""
        midnight = datetime.now().replace(hour=0, minute=0, second=0, fold=0).timestamp()
        with suppress(StorageError), self._database.transaction() as base:
            return [
                row
                for is_live in {camera.is_live for camera in self.cameras.values()}
                for row in reader.rows(base, "hour", midnight, not is_live)
                if (camera := self.cameras.get(row["camera"])) and camera.is_live == is_live
            ]
        return []

    def close(self) -> None:
        with self._open:
            self.write()

    def _keep_others_out(self, stack: ExitStack) -> None:
        """Two runs on the same cameras would count everybody twice."""
        path = self._database.path
        if self._is_live and sys.platform != "win32":
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                stack.callback(os.close, handle := os.open(path, os.O_RDWR | os.O_CREAT, 0o666))
                fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise DeployError(f"another `deploy run` has {path}") from None
            except OSError:  # the first write says so
                return

    def _attempt(self, work: Callable[[sqlite3.Connection], None]) -> None:
        """In one transaction. `problem` then tells whether it was written."""
        try:
            with self._database.transaction() as base:
                if self._known_opening != self._database.openings:
                    self._register(base)
                work(base)
        except StorageError as error:
            if not self.problem:
                log.warning("The site keeps no record for now: %s.", error)
            self.problem, self._known_opening = str(error), 0
        else:
            if self.problem:
                log.info("The record is kept again, with the counts of the time between.")
            self.problem, self._known_opening = None, self._database.openings

    def _register(self, base: sqlite3.Connection) -> None:
        tables.check_version(dict(base.execute("SELECT * FROM facts")), self._database.path)
        if self._is_live:
            base.execute("UPDATE series SET is_current = 0")
        for camera in self.cameras.values():
            for series in camera.series:
                key, own = (camera.name, *series), "camera = ? AND place = ? AND direction = ?"
                base.execute("INSERT OR IGNORE INTO series VALUES (NULL, ?, ?, ?, NULL, 0)", key)
                if camera.is_live:
                    base.execute(
                        f"UPDATE series SET is_current = 1, since = ifnull(since, ?) WHERE {own}",
                        (camera.since, *key),
                    )
                (self._ids[camera.name, series],) = base.execute(
                    f"SELECT id FROM series WHERE {own}", key
                ).fetchone()

    def _recall(self, base: sqlite3.Connection) -> None:
        totals = dict(base.execute("SELECT series, sum(count) FROM counts GROUP BY series"))
        counted_live = "SELECT * FROM series WHERE since IS NOT NULL"
        for i, name, place, direction, since, is_current in base.execute(counted_live):
            if not is_current:
                self.retired.append((name, place, direction))
            elif (camera := self.cameras.get(name)) and camera.is_live:
                camera.totals[place, direction] = totals.get(i, 0)
                camera.since = min(camera.since, since)
        for name, place, points, height, width in base.execute("SELECT * FROM sizes"):
            if camera := self.cameras.get(name):
                camera.sizes[place, points] = height, width
        self.last_run = dict(base.execute("SELECT * FROM facts")).get("written")
        if self._is_live:
            newest = base.execute(f"SELECT line FROM events ORDER BY place DESC LIMIT {_LATEST}")
            self.latest.extendleft(json.loads(line) for (line,) in newest)

    def _add_counts(
        self, base: sqlite3.Connection, camera: CameraRecord, cells: dict[_Cell, list[float]]
    ) -> None:
        base.executemany(
            "INSERT INTO counts VALUES (?, ?, ?, ?) ON CONFLICT (quarter, series) "
            "DO UPDATE SET count = count + excluded.count, seconds = seconds + excluded.seconds",
            [(k.quarter, self._ids[camera.name, k.series], *x) for k, x in cells.items()],
        )

    def _add_play(
        self, base: sqlite3.Connection, camera: CameraRecord, cells: dict[_Cell, list[float]]
    ) -> None:
        """Earlier plays give way as this one passes their frames, so nothing counts twice."""
        play = camera.name, camera.recording, self._play
        if cells or camera.is_finished:
            base.execute(
                "DELETE FROM recording_counts "
                "WHERE camera = ? AND recording = ? AND play != ? AND frame <= ?",
                (*play, math.inf if camera.is_finished else max(cell.frame for cell in cells)),
            )
        base.executemany(
            "INSERT INTO recording_counts VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            [
                (k.quarter, self._ids[camera.name, k.series], *x, *play, k.frame)
                for k, x in cells.items()
            ],
        )

    def _forget(self, written: dict[CameraRecord, dict[_Cell, list[float]]]) -> None:
        """Cameras have gone on adding to the same cells."""
        with self.counting:
            for camera, cells in written.items():
                for cell, (number, seconds) in cells.items():
                    left = camera.unsaved[cell]
                    left[:] = left[0] - number, left[1] - seconds
                    if not any(left):
                        del camera.unsaved[cell]

    def _prune(self, base: sqlite3.Connection) -> None:
        """The oldest events make room. Counts never do."""

        def pages(kind: str) -> int:
            return int(base.execute(f"PRAGMA {kind}_count").fetchone()[0])

        most = self._most_bytes // PAGE_BYTES
        while (excess := pages("page") - pages("freelist") - most) > 0:
            oldest = "SELECT place FROM events ORDER BY place LIMIT ?"
            number = int(excess * PAGE_BYTES // _USUAL_EVENT_BYTES)
            if not base.execute(
                f"DELETE FROM events WHERE place IN ({oldest})", (number,)
            ).rowcount:
                break
        for _ in range(min(int(pages("page") - most), pages("freelist"))):
            base.execute("PRAGMA incremental_vacuum(1)").fetchall()
