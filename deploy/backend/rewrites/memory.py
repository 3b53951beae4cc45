"""How much memory this process can still take."""

import math
import re
from contextlib import suppress
from pathlib import Path


def spare_bytes() -> float:
    """The least of what Linux has free and what a container allows; infinite where unknown."""
    spare = math.inf
    with suppress(OSError):
        if found := re.search(r"MemAvailable:\s*(\d+)", Path("/proc/meminfo").read_text()):
            spare = int(found[1]) * 1024
    with suppress(OSError, ValueError):  # without a limit, the file says "max"
        spare = min(spare, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return spare
