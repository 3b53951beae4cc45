"""Processes that take turns at one job, and what each of them runs. It needs only NumPy."""

import json
import os
import random
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

# Many short turns: a shared machine's speed drifts within seconds.
LEAST_ROUNDS, LEAST_SECONDS, SECONDS_A_TURN = 8, 10, 0.08
PAUSE = 0.05  # lets the last route's threads stop spinning


class Entry(NamedTuple):
    seconds: float  # the median; NaN if it does not run
    peak_bytes: int
    check: str  # of its answer against ours, or why it does not run


def take_turns(
    workers: dict[str, Any], file: str | None, least_rounds: int = LEAST_ROUNDS
) -> dict[str, list[float]]:
    times: dict[str, list[float]] = {name: [] for name in workers}
    rounds, deadline, shuffle = 0, time.monotonic() + LEAST_SECONDS, random.Random(0)
    while rounds < least_rounds or time.monotonic() < deadline:
        for name in shuffle.sample(list(workers), len(workers)):
            time.sleep(PAUSE)
            count = max(1, round(SECONDS_A_TURN / np.median(times[name] or [0.1])))
            # A short run's first call pays for the caches that the others emptied.
            times[name] += ask(workers[name], file, count + (count > 1))[-count:]
        rounds += 1
    return times


def ask(worker: Any, file: str | None, count: int) -> Any:
    print(json.dumps([file, count]), file=worker.stdin, flush=True)
    return json.loads(worker.stdout.readline())


def serve(load: Callable[[], Callable[[Any], Any]], as_json: Callable[[Any], Any]) -> None:
    """Answer each [file, count] with so many timings, or for 0 with the result and the memory."""
    # The peers print as they please, so answers get a copy of stdout to themselves.
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    run = load()

    def outcome(file: Any) -> dict[str, Any]:
        result = run(file)
        return _memory() | {"answer": as_json(result)}  # which may take much itself

    print("ready", file=answers)
    for file, count in map(json.loads, sys.stdin):
        clock = [time.perf_counter()]
        for _ in range(count):
            run(file)
            clock.append(time.perf_counter())
        print(json.dumps(np.diff(clock).tolist() if count else outcome(file)), file=answers)


def _memory() -> dict[str, int]:
    status = Path("/proc/self/status").read_text()
    fields = {"peak": "VmHWM:", "held": "VmRSS:"}
    return {name: 1024 * int(status.split(key)[1].split()[0]) for name, key in fields.items()}
