"""What a first load that went badly leaves in the cache, and when it is tried again.

A cause that may pass is never held against a model for good.
"""

import json
import logging
import re
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass

from deploy.backend import cache
from deploy.errors import DeviceError
from deploy.support import memory
from deploy.support.files import cache_folder

if sys.platform != "win32":
    import fcntl

log = logging.getLogger(__name__)

_DAY = 24 * 3600
_MORE_MEMORY, _MORE_BYTES = 1.1, 50e6
# How the plugins and their drivers say that they ran short, or were busy.
_SHORTAGE = re.compile(r"alloc|out.of.(\w+.)?(memory|resources)|device.lost|busy|timed?.?out", re.I)


def _is_recent(unix_time: float) -> bool:
    return 0 <= time.time() - unix_time < _DAY


def _is_roomier(now: float, then: float) -> bool:
    return now > then * _MORE_MEMORY + _MORE_BYTES


def has_more_memory(spare_bytes: float) -> bool:
    """Than a tuning had, for which that was too little."""
    return _is_roomier(memory.spare_bytes(), spare_bytes)


def remember_refusal(key: str, error: DeviceError) -> None:
    """Wrong answers count until the driver changes, and a plugin's own failure for a day."""
    failure = error.__cause__
    if not (failure and _SHORTAGE.search(str(failure))):
        cache.store(f"{key}-refusal", json.dumps([str(error), failure and time.time()]).encode())


def refusal(key: str) -> str | None:
    message, failed_at = json.loads(cache.fetch_text(f"{key}-refusal") or "[null, null]")
    return message if failed_at is None or _is_recent(failed_at) else None


def forget_refusal(key: str) -> None:
    cache.drop(f"{key}-refusal")


@dataclass
class _Attempt:
    """Written before a tuning, since one that is killed can write nothing."""

    ceiling: float
    memory_kills: int  # of the whole system, so far
    started: float
    number: int = 1  # of those in a row that did not end

    def obstacle(self, later: "_Attempt") -> str | None:
        """Why the later one would be killed as this was."""
        if _is_roomier(later.ceiling, self.ceiling):
            return None
        if later.memory_kills > self.memory_kills:
            return "ran out of memory while it tuned this model. It is tuned once more is free"
        if self.number > 1 and _is_recent(self.started):
            return "was killed while it tuned this model, and so was the one before it"
        return None


@contextmanager
def may_tune(key: str) -> Iterator[bool]:
    """A mark that no process has locked is a dead process's."""
    mark, obstacle = cache_folder() / f"{key}.tuning", None
    attempt = _Attempt(memory.ceiling(), memory.kills(), time.time())
    with ExitStack() as stack:
        # If another process holds the mark, or the cache is read-only, it tunes without one.
        with suppress(OSError):
            if sys.platform != "win32":
                mark.parent.mkdir(parents=True, exist_ok=True)
                file = stack.enter_context(mark.open("a+"))
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                file.seek(0)
                with suppress(ValueError, TypeError):  # it is empty, or was cut short
                    earlier = _Attempt(**json.load(file))
                    obstacle, attempt.number = earlier.obstacle(attempt), earlier.number + 1
                if not obstacle:
                    stack.callback(mark.unlink, missing_ok=True)
                    file.truncate(0)
                    print(json.dumps(asdict(attempt)), file=file, flush=True)
        if obstacle:
            log.warning(
                "Running untuned: an earlier start %s. To try again now, delete %s.", obstacle, mark
            )
        yield not obstacle
