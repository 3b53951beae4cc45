"""Work on a large picture a few rows at a time, so that no step copies all of it."""

from collections.abc import Iterator

_PIXELS = 2**16  # their copies stay in the cache


def strips(height: int, width: int) -> Iterator[slice]:
    step = max(1, _PIXELS // width)
    return (slice(top, min(top + step, height)) for top in range(0, height, step))
