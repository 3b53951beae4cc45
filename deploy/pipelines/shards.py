"""JSON lines written as numbered files, each of which is always whole."""

import json
import re
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from deploy.errors import ConfigError, DeployError
from deploy.files import read_text, replacing
from deploy.media.sources import Source, Unreadable, expand, name_of
from deploy.pipelines.outcomes import Bookmark

LINES_PER_SHARD = 1000
MOST_UNSAVED_SECONDS = 2


def _numbered(folder: Path) -> dict[int, Path]:
    matches = (re.fullmatch(r"part-(\d+)\.jsonl", x.name) for x in folder.glob("part-*.jsonl"))
    return dict(sorted((int(match[1]), folder / match[0]) for match in matches if match))


class Shards:
    """The newest file is written again as it grows, so that slow lines do not wait in memory."""

    def __init__(
        self, folder: Path, lines_per_shard: int = LINES_PER_SHARD, resumes: bool = False
    ) -> None:
        if (earlier := _numbered(folder)) and not resumes:
            raise ConfigError(
                f"{folder} holds another run's shards. Go on with --resume, or name a new folder."
            )
        self._folder, self._lines_per_shard = folder, lines_per_shard
        self._lines: list[str] = []
        self._number = max(earlier, default=-1) + 1
        self._lock, self._timer = threading.RLock(), threading.Timer(0, list)

    def add(self, line: str) -> None:
        with self._lock:
            self._lines.append(line)
            if len(self._lines) == self._lines_per_shard:
                self.flush()
                self._lines, self._number = [], self._number + 1
            elif not self._timer.is_alive() or self._timer.finished.is_set():
                self._timer = threading.Timer(MOST_UNSAVED_SECONDS, self._flush_meanwhile)
                self._timer.start()

    def flush(self) -> None:
        with self._lock:
            self._timer.cancel()
            if self._lines:
                with replacing(self._folder / f"part-{self._number:06}.jsonl") as draft:
                    draft.write_text("\n".join(self._lines) + "\n", encoding="utf-8")

    def _flush_meanwhile(self) -> None:
        with suppress(DeployError):  # the lines are kept, and the next full flush reports it
            self.flush()


class Progress:
    """How far the run that wrote a folder's shards came."""

    def __init__(self, folder: Path) -> None:
        self.bookmark: Bookmark | None = None  # in a video that may have more frames
        self.saved: list[Path] = []
        self._done = Counter[str]()  # since a source may be named twice
        for path in _numbered(folder).values():
            try:
                for line in read_text(path).split("\n")[:-1]:
                    self._note(json.loads(line))
            except (ValueError, LookupError, TypeError) as error:
                raise ConfigError(f"{path} is not a shard as this command writes them") from error
        if self.bookmark:
            self._done[self.bookmark.source] -= 1

    def _note(self, record: dict[str, Any]) -> None:
        source, frame, before = record["source"], record.get("frame"), self.bookmark
        goes_on = before and before.source == source and (frame is None or frame > before.frame)
        self._done[source] += not goes_on
        self.bookmark = None if frame is None else Bookmark(source, frame)
        if "saved" in record and not (goes_on and self.saved[-1:] == [Path(record["saved"])]):
            self.saved.append(Path(record["saved"]))
        self.saved += [Path(x["crop"]) for x in record.get("results", ()) if x.get("crop")]

    def rest_of(self, source: Source) -> list[Source]:
        """The video that was cut short comes first."""
        rest = list(self._undone(source))
        cut = self.bookmark and self.bookmark.source
        return sorted(rest, key=lambda single: _name(single) != cut) if cut else rest

    def _undone(self, source: Source) -> Iterator[Source]:
        done = self._done.copy()
        for single in expand(source):
            done[name := _name(single)] -= 1
            if done[name] < 0:
                yield single


def _name(single: Source) -> str:
    return single.source if isinstance(single, Unreadable) else name_of(single)
