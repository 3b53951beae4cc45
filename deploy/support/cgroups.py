"""The control groups through which a container or systemd limits this process."""

from collections.abc import Iterator
from pathlib import Path

_MEMBERSHIP, _MOUNTS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def groups(controller: str) -> Iterator[tuple[int, Path]]:
    """The version and the folder of its own group, and of each above it.

    A container sees its own group at the top, so some of the folders may not exist.
    """
    try:
        lines = _MEMBERSHIP.read_text().splitlines()
    except OSError:
        return
    for line in lines:
        _, controllers, own = line.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        version, top = (1, _MOUNTS / controller) if controllers else (2, _MOUNTS)
        for group in (Path(own), *Path(own).parents):
            yield version, top / group.relative_to("/")
