"""Pictures of events, within limits of age and size."""

import math
import os
import re
import time
from collections import deque
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from deploy.drafts import draft_folder
from deploy.errors import DeployError
from deploy.media.pictures import Pixels, save
from deploy.pipelines.naming import plain, utc_stamp
from deploy.pipelines.site.schema import SnapshotsSection
from deploy.tasks.base.result import Record

# Nothing else in the folder is counted or deleted, so a copy under another name is safe.
_OWN_NAME = re.compile(r"\d{8}T\d{6}Z-[\w.-]+-[0-9a-f]{32}\.jpg")


class Snapshots:
    def __init__(self, section: SnapshotsSection) -> None:
        self._section, self._folder = section, section.folder
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            with draft_folder(self._folder), os.scandir(self._folder) as listing:
                own = [
                    (entry.stat().st_mtime, entry.stat().st_size, entry.name)
                    for entry in listing
                    if _OWN_NAME.fullmatch(entry.name) and entry.is_file(follow_symlinks=False)
                ]
        except OSError as error:
            raise DeployError(f"cannot write to {self._folder}: {error.strerror}") from error
        self._files, self._bytes = deque(sorted(own)), sum(size for _, size, _ in own)

    def wanted_by(self, events: list[Record]) -> list[Record]:
        return [event for event in events if event["event"] in self._section.events]

    def save(self, event: Record, drawing: Pixels) -> Path:
        when = utc_stamp(datetime.fromisoformat(event["time"]).timestamp())
        camera = plain(event["camera"], "camera")
        save(path := self._folder / f"{when}-{camera}-{event['event']}-{event['id']}.jpg", drawing)
        self._files.append((time.time(), size := path.stat().st_size, path.name))
        self._bytes += size
        return path

    def prune(self) -> None:
        oldest_kept = time.time() - (self._section.keep or math.inf)
        while self._files and (
            self._files[0][0] < oldest_kept or self._bytes > self._section.max_size
        ):
            _, size, name = self._files.popleft()
            self._bytes -= size
            with suppress(OSError):  # a user may have moved it
                (self._folder / name).unlink()
