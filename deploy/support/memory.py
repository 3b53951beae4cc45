"""How much memory this process can still take, and giving back what it has freed."""

import ctypes
import math
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from deploy.support import cgroups

_PROC = Path("/proc")
# By version: the file of a limit, and what counts against it. Cached files make way.
_LIMITS = {
    1: ("memory.limit_in_bytes", ("total_rss", "total_shmem")),
    2: ("memory.max", ("anon", "shmem")),
}
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def spare_bytes() -> float:
    """The least of what Linux has free and what any cgroup has left; infinite where unknown."""
    return max(min([1024 * _stated("meminfo", "MemAvailable", math.inf), *_left_in_cgroups()]), 0)


def ceiling() -> float:
    """What it can take, with what it holds already."""
    return spare_bytes() + 1024 * _stated("self/status", "RssAnon", 0)


def kills() -> int:
    """How many processes Linux has killed for want of memory since it started."""
    return int(_stated("vmstat", "oom_kill", 0))


def _stated(file: str, name: str, otherwise: float) -> float:
    with suppress(OSError):
        if found := re.search(rf"{name}:?\s+(\d+)", (_PROC / file).read_text()):
            return int(found[1])
    return otherwise


def _left_in_cgroups() -> Iterator[int]:
    for version, folder in cgroups.groups("memory"):
        limit, counted = _LIMITS[version]
        with suppress(OSError, ValueError):  # without a limit, version 2 says "max"
            used = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
            most = int((folder / limit).read_text())
            yield most - sum(int(used.get(name, 0)) for name in counted)


def give_back() -> None:
    """The C library would keep the hundreds of megabytes that a first load frees."""
    _call_glibc("malloc_trim", 0)


def keep_little() -> None:
    """For a process of our own. After one large block, each thread would keep up to 64 MB."""
    _call_glibc("mallopt", _M_MMAP_THRESHOLD, 8 * 2**20)  # a 1080p frame is still reused
    _call_glibc("mallopt", _M_TRIM_THRESHOLD, 16 * 2**20)


def _call_glibc(name: str, *arguments: int) -> None:
    if sys.platform == "linux" and (function := getattr(ctypes.CDLL(None), name, None)):
        function(*arguments)
