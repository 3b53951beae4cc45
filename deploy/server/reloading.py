"""`--watch`: replacing the model when its file changes."""

import gc
import logging
import threading
from collections.abc import Callable, Sequence
from pathlib import Path

from deploy.backend.model_file import parts_of
from deploy.errors import DeployError, ModelError
from deploy.server.model import ModelHolder, Served
from deploy.support import memory
from deploy.tasks.base.result import shortened

log = logging.getLogger(__name__)

POLL_SECONDS = 0.5


def signature(models: Sequence[Path]) -> list[object]:
    """It changes when a file is written or replaced, or a link is pointed elsewhere."""
    try:
        parts = (sorted(x.iterdir()) if x.is_dir() else parts_of(x) for x in models)
        statuses = [part.stat() for each in parts for part in each]
    except OSError:
        return []
    return [(x.st_ino, x.st_size, x.st_mtime_ns, x.st_ctime_ns) for x in statuses]


class Reloader:
    def __init__(
        self,
        slot: ModelHolder,
        load: Callable[[], Served],
        models: Sequence[Path],
        loaded: list[object],
        on_swap: Callable[[Served], None] = lambda _: None,
    ) -> None:
        """`loaded` is the models' signature from before their first load."""
        self._slot, self._load, self._models, self._tried = slot, load, models, loaded
        self._on_swap = on_swap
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
            now = signature(self._models)
            if has_garbage := now == before != self._tried:
                self._tried = now
                self._reload()
            before = now

    def _reload(self) -> None:
        slot = self._slot
        try:
            (served := self._load()).on_blank()
            _check_classes(slot.served, served)
        except Exception as error:  # whatever it is, the old model is better than none
            slot.reload_error = str(error) if isinstance(error, DeployError) else repr(error)
            slot.reloads["failed"] += 1
            log.error("The earlier model goes on serving: %s", slot.reload_error)
            return
        if signature(self._models) == self._tried:  # or a newer one is on its way
            if change := _change_of_labels(slot.served.predictor.labels, served.predictor.labels):
                log.warning("The labels have changed: the new model %s.", change)
            self._on_swap(served)
            slot.served, slot.reload_error = served, None
            slot.reloads["loaded"] += 1
            log.info("Now running %s, with the id %s.", served.file, served.predictor.model_id)


def _check_classes(old: Served, new: Served) -> None:
    """A name that the model lacks stops its load, but a number may stand for another class."""
    if lost := sorted(old.in_use - new.in_use):
        raise ModelError(
            f"the new model has other classes at the numbers of {_listed(lost)}, which are in use. "
            "Give classes by their names."
        )


def _change_of_labels(old: list[str], new: list[str]) -> str:
    before, after = set(old), set(new)
    added, removed = [x for x in new if x not in before], [x for x in old if x not in after]
    changes = [f"{verb} {_listed(x)}" for verb, x in (("adds", added), ("lacks", removed)) if x]
    if any(name in before and old[place : place + 1] != [name] for place, name in enumerate(new)):
        changes.append("gives classes other ids")
    return " and ".join(changes)


def _listed(names: list[str]) -> str:
    return shortened(list(map(repr, names)))
