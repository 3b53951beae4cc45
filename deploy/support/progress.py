"""A progress line on stderr."""

import sys
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")


def progress(items: Iterable[Item], total: int, title: str) -> Iterator[Item]:
    """A terminal's line is redrawn; a log gets a new one now and then."""
    is_terminal = sys.stderr.isatty()
    shown, pause = time.monotonic(), 0.2 if is_terminal else 10
    for done, item in enumerate(items, 1):
        if done == total or time.monotonic() - shown > pause:
            shown, end = time.monotonic(), "\r" if is_terminal and done < total else "\n"
            print(f"{title}: {done} of {total}", end=end, file=sys.stderr, flush=True)
        yield item
