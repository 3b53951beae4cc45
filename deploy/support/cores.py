"""How many cores this process may use, and whether it has to share them."""

import math
import os
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from deploy.support import cgroups

_QUOTA_FILES = {1: ("cpu.cfs_quota_us", "cpu.cfs_period_us"), 2: ("cpu.max",)}
_MOST_WAITING = 0.15  # of the time in which a thread could have run
_PROBE_SECONDS = 0.1


def usable() -> int:
    return quota() or _allowed()


def quota() -> int | None:
    """What `docker run --cpus` or systemd's CPUQuota grants, if that is less than all cores."""
    shares = []
    for version, folder in cgroups.groups("cpu"):
        with suppress(OSError, ValueError):  # without a limit, version 2 says "max" and 1 says -1
            text = " ".join((folder / name).read_text() for name in _QUOTA_FILES[version])
            granted, period = map(int, text.split())
            shares.append(math.ceil(granted / period))
    return min((share for share in shares if 0 < share < _allowed()), default=None)


def _allowed() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Contention:
    """Whether this process's threads have had to wait for a core since this was made."""

    def __init__(self) -> None:
        self._before = _scheduler_times()

    @property
    def was_busy(self) -> bool:
        ran = waited = 0
        for thread, now in _scheduler_times().items():
            before = self._before.get(thread, (0, 0))
            ran, waited = ran + now[0] - before[0], waited + now[1] - before[1]
        return waited > _MOST_WAITING * (ran + waited)


def _scheduler_times() -> dict[str, tuple[int, int]]:
    """For each thread, how long it has run and how long it has waited to. Only Linux tells."""
    times = {}
    for path in Path("/proc/self/task").glob("*/schedstat"):
        with suppress(OSError):  # the thread has ended
            ran, waited, _ = map(int, path.read_text().split())
            times[path.parent.name] = ran, waited
    return times


def are_idle(count: int) -> bool:
    """Whether so many threads get a core each, now. It takes a tenth of a second."""
    data, deadline = bytes(2**20), time.monotonic() + _PROBE_SECONDS

    def work(_: int) -> None:
        while time.monotonic() < deadline:
            zlib.crc32(data)  # which lets go of the interpreter's lock

    with ThreadPoolExecutor(count) as pool:
        contention = Contention()
        list(pool.map(work, range(count)))
        return not contention.was_busy
