"""How many cores this process may use."""

import math
import os
from contextlib import suppress

from deploy.support import cgroups

_QUOTA_FILES = {1: ("cpu.cfs_quota_us", "cpu.cfs_period_us"), 2: ("cpu.max",)}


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
