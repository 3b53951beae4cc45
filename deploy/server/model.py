"""The model that is served, and its replacement when its file changes."""

import gc
import logging
import threading
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from deploy.backend.model_file import parts_of
from deploy.card import Size
from deploy.errors import DeployError, ModelError
from deploy.geometry.scaling import USUAL_PICTURE, at_or_above, input_size
from deploy.support import memory
from deploy.support.files import sha256_of
from deploy.tasks.base.predictor import Predictor, runner_of
from deploy.tasks.base.result import Result

log = logging.getLogger(__name__)

POLL_SECONDS = 0.5


@dataclass(frozen=True)
class Served:
    predictor: Predictor[Any]
    file: str
    sha256: str

    @classmethod
    def of(cls, predictor: Predictor[Any], given: str | None = None) -> "Served":
        """`given` is what the user named, which may be a folder that was exported to the cache."""
        try:
            key = sha256_of(parts_of(runner_of(predictor).path))
        except OSError as error:
            raise ModelError(
                f"cannot read {runner_of(predictor).path}: {error.strerror}"
            ) from error
        return cls(predictor, Path(given or runner_of(predictor).path).absolute().name, key)

    @property
    def name(self) -> str:
        return (
            Path(self.file).stem if runner_of(self.predictor).path.name == self.file else self.file
        )

    @property
    def about(self) -> dict[str, str]:
        own = {name: getattr(self.predictor, name) for name in ("task", "device", "precision")}
        return own | {"file": self.file, "sha256": self.sha256}

    def on_blank(self, size: Size = USUAL_PICTURE) -> Result:
        return at_or_above(size, lambda x: self.predictor.predict(np.zeros((*x, 3), np.uint8)))

    @property
    def input_size(self) -> Size | None:
        """None where it follows each picture."""
        steps = self.predictor.card.preprocess
        return steps.size if steps else None

    def network_bytes(self, picture: Size) -> int:
        """What a run takes. A network of one size has had its memory since the load."""
        steps = self.predictor.card.preprocess
        if steps is None or steps.size:
            return 0
        compiled = runner_of(self.predictor).pool().choice.working[0]
        return round(compiled.bytes_to_run(input_size(picture, steps)))


class ModelHolder:
    """A request reads `served` once, and so ends on the model that it began with."""

    def __init__(self, served: Served) -> None:
        self.served = served
        self.reloads = Counter({"loaded": 0, "failed": 0})
        self.reload_error: str | None = None


def signature(path: Path) -> list[object]:
    """It changes when a file is written or replaced, or a link is pointed elsewhere."""
    try:
        statuses = [part.stat() for part in parts_of(path)]
    except OSError:
        return []
    return [(x.st_ino, x.st_size, x.st_mtime_ns, x.st_ctime_ns) for x in statuses]


class Reloader:
    def __init__(
        self, slot: ModelHolder, load: Callable[[], Served], path: Path, loaded: list[object]
    ) -> None:
        """`loaded` is the file's signature from before its first load."""
        self._slot, self._load, self._path, self._tried = slot, load, path, loaded
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._watch, name="reloader")
        self._thread.start()

    def close(self) -> None:
        self._stopped.set()
        self._thread.join()

    def _watch(self) -> None:
        before, has_garbage = self._tried, False
        while not self._stopped.wait(POLL_SECONDS):
            if has_garbage:  # by now, the old model's last requests are mostly answered
                gc.collect()
                memory.give_back()
            # A file that is still changing is still being copied.
            now = signature(self._path)
            if has_garbage := now == before != self._tried:
                self._tried = now
                self._reload()
            before = now

    def _reload(self) -> None:
        slot = self._slot
        try:
            (served := self._load()).on_blank()
        except Exception as error:  # whatever it is, the old model is better than none
            slot.reload_error = str(error) if isinstance(error, DeployError) else repr(error)
            slot.reloads["failed"] += 1
            log.error("The earlier model goes on serving: %s", slot.reload_error)
            return
        if signature(self._path) == self._tried:  # or its hash may be another file's
            slot.served, slot.reload_error = served, None
            slot.reloads["loaded"] += 1
            log.info("Now serving %s, with the SHA-256 %s.", served.file, served.sha256)
