"""Remember a tuning that was killed, which can write nothing itself."""

import logging
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from deploy import memory
from deploy.files import cache_folder

if sys.platform != "win32":
    import fcntl

log = logging.getLogger(__name__)

_ROOMIER = 1.25


@contextmanager
def may_tune(key: str) -> Iterator[bool]:
    """A mark that no process has locked is a dead process's."""
    mark, room, was_killed = cache_folder() / f"{key}.tuning", memory.ceiling(), False
    with ExitStack() as stack:
        # If another process holds the mark, or the cache is read-only, it tunes without one.
        with suppress(OSError, ValueError):
            if sys.platform != "win32":
                mark.parent.mkdir(parents=True, exist_ok=True)
                file = stack.enter_context(mark.open("a+"))
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                file.seek(0)
                was_killed = bool(then := file.read()) and room <= float(then) * _ROOMIER
                if not was_killed:
                    stack.callback(mark.unlink, missing_ok=True)
                    file.truncate(0)
                    print(room, file=file, flush=True)
        if was_killed:
            log.warning(
                "An earlier start was killed while it tuned this model, so it runs untuned. "
                "To try again, give it more memory, or delete %s.",
                mark,
            )
        yield not was_killed
