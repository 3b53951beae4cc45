"""JSON lines written as numbered files, each of which is whole or absent."""

from pathlib import Path

from deploy.errors import ConfigError
from deploy.files import replacing

LINES_PER_SHARD = 1000


class Shards:
    def __init__(self, folder: Path, lines_per_shard: int = LINES_PER_SHARD) -> None:
        if any(folder.glob("part-*.jsonl")):
            raise ConfigError(
                f"{folder} holds another run's shards. Move them, or name a new folder."
            )
        self._folder = folder
        self._lines_per_shard = lines_per_shard
        self._lines: list[str] = []
        self._written = 0

    def add(self, line: str) -> None:
        self._lines.append(line)
        if len(self._lines) == self._lines_per_shard:
            self.flush()

    def flush(self) -> None:
        if self._lines:
            with replacing(self._folder / f"part-{self._written:06}.jsonl") as draft:
                draft.write_text("\n".join(self._lines) + "\n", encoding="utf-8")
            self._lines, self._written = [], self._written + 1
