"""JSON lines written as numbered files, each of which is always whole."""

import re
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from deploy.errors import ConfigError, DeployError
from deploy.support.atomic import atomic_write

LINES_PER_SHARD = 1000
MOST_UNSAVED_SECONDS = 2


def numbered(folder: Path) -> dict[int, Path]:
    matches = (re.fullmatch(r"part-(\d+)\.jsonl", x.name) for x in folder.glob("part-*.jsonl"))
    return dict(sorted((int(match[1]), folder / match[0]) for match in matches if match))


class Shards:
    """The newest file is written again as it grows, so that slow lines do not wait in memory."""

    def __init__(
        self, folder: Path, lines_per_shard: int = LINES_PER_SHARD, resumes: bool = False
    ) -> None:
        if (earlier := numbered(folder)) and not resumes:
            raise ConfigError(
                f"{folder} holds another run's shards. Go on with --resume, or name a new folder."
            )
        self._folder, self._lines_per_shard = folder, lines_per_shard
        self._lines: list[str] = []
        self._number = max(earlier, default=-1) + 1
        self._lock, self._timer = threading.RLock(), threading.Timer(0, list)
        # Not at the start, or a run that fails to load its model would leave its mark.
        self.before_first_line: Callable[[], None] | None = None

    def add(self, line: str) -> None:
        with self._lock:
            if self.before_first_line:
                self.before_first_line()
                self.before_first_line = None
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
                with atomic_write(self._folder / f"part-{self._number:06}.jsonl") as temporary:
                    temporary.write_text("\n".join(self._lines) + "\n", encoding="utf-8")

    def _flush_meanwhile(self) -> None:
        with suppress(DeployError):  # the lines are kept, and the next full flush reports it
            self.flush()
