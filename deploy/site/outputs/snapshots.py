"""Pictures of events, within limits of age and size."""

import errno
import logging
import math
import os
import re
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from deploy.errors import DeployError
from deploy.media.pictures.decoding import Pixels, save
from deploy.pipelines.output_names import plain, utc_stamp
from deploy.site.schema import SnapshotsSection
from deploy.support.atomic import temporary_folder
from deploy.tasks.base.result import Record

log = logging.getLogger(__name__)

# Nothing else in the folder is counted or deleted, so a copy under another name is safe.
_OWN_NAME = re.compile(r"\d{8}T\d{6}Z-[\w.-]+-[0-9a-f]{32}\.jpg")
_JUMP_SECONDS, _DOUBT_SECONDS = 3600, 24 * 3600
_PASSING_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EACCES)


class _WaryClock:
    """The time of day, but a leap forward is believed only once it has stood for a day."""

    def __init__(self, last_run: float | None) -> None:
        self._seen = time.time() - time.monotonic()  # how far it is ahead of the steady clock
        self._believed = self._seen if last_run is None else last_run - time.monotonic()
        self._doubted_since = time.monotonic()

    def jump(self) -> float:
        """By how much the clock has been set since the last call."""
        before, self._seen = self._seen, time.time() - time.monotonic()
        return self._seen - before if abs(self._seen - before) > 1 else 0

    def now(self) -> float:
        steady = time.monotonic()
        is_small = self._seen - self._believed < _JUMP_SECONDS
        if is_small or steady > self._doubted_since + _DOUBT_SECONDS:
            self._believed, self._doubted_since = self._seen, steady
        return steady + self._believed


@dataclass(order=True)
class _Snapshot:
    time: float
    size: int
    name: str
    is_new: bool = False  # of this run


class Snapshots:
    def __init__(self, section: SnapshotsSection, last_run: float | None = None) -> None:
        self._section, self._folder, self._clock = section, section.folder, _WaryClock(last_run)
        own: list[_Snapshot] = []
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            with os.scandir(self._folder) as listing:
                own = [
                    _Snapshot(entry.stat().st_mtime, entry.stat().st_size, entry.name)
                    for entry in listing
                    if _OWN_NAME.fullmatch(entry.name) and entry.is_file(follow_symlinks=False)
                ]
            with temporary_folder(self._folder):
                pass
        except OSError as error:
            problem = f"cannot write to {self._folder}: {error.strerror}"
            if error.errno not in _PASSING_ERRORS:
                raise DeployError(problem) from error
            log.warning("The site keeps no snapshots for now: %s.", problem)
        self._files, self._bytes = deque(sorted(own)), sum(file.size for file in own)

    def find(self, name: str) -> Path | None:
        path = self._folder / name
        is_own = _OWN_NAME.fullmatch(name) and not os.path.islink(path)  # noqa: PTH114
        return path if is_own and os.path.isfile(path) else None  # noqa: PTH113

    def wanted_by(self, events: list[Record]) -> list[Record]:
        return [event for event in events if event["event"] in self._section.events]

    def save(self, event: Record, drawing: Pixels) -> Path:
        when = utc_stamp(datetime.fromisoformat(event["time"]).timestamp())
        camera = plain(event["camera"], "camera")
        save(path := self._folder / f"{when}-{camera}-{event['event']}-{event['id']}.jpg", drawing)
        self._follow_clock()
        self._files.append(file := _Snapshot(time.time(), path.stat().st_size, path.name, True))
        self._bytes += file.size
        return path

    def prune(self) -> None:
        self._follow_clock()
        oldest_kept = self._clock.now() - (self._section.keep or math.inf)
        while self._files and (
            self._files[0].time < oldest_kept or self._bytes > self._section.max_size
        ):
            file = self._files.popleft()
            self._bytes -= file.size
            with suppress(OSError):  # a user may have moved it
                (self._folder / file.name).unlink()

    def _follow_clock(self) -> None:
        """This run's files keep their true age, also for the next run, when the clock is set."""
        if jump := self._clock.jump():
            for file in (file for file in self._files if file.is_new):
                file.time += jump
                with suppress(OSError):
                    os.utime(self._folder / file.name, (file.time, file.time))
