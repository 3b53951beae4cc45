"""Timing several jobs fairly on a busy machine."""

import time
from collections.abc import Callable, Sequence

import numpy as np


def time_in_turns(
    jobs: Sequence[Callable[[], object]], rounds: int, seconds: float = 0
) -> np.ndarray:
    """[round, job] times, for at least so many rounds and so long. A busy moment hits all alike."""
    times: list[np.ndarray] = []
    deadline = time.monotonic() + seconds
    while len(times) < rounds or time.monotonic() < deadline:
        clock = [time.perf_counter()]
        for job in jobs:
            job()
            clock.append(time.perf_counter())
        times.append(np.diff(clock))
    return np.array(times)
