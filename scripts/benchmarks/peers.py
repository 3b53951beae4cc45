"""Latency against the peers: every route takes turns in one run, and its answer is checked."""

import json
import random
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from routes import ROUTES, Job

from deploy.geometry.matching import best_likeness
from deploy.geometry.rows import Rows
from deploy.tasks.detection.pairing import Limits, pair
from deploy.tasks.detection.result import Detections

# Many short turns: a shared machine's speed drifts within seconds.
LEAST_ROUNDS, LEAST_SECONDS = 16, 60
SECONDS_A_TURN = 0.08
PAUSE = 0.05  # lets the last route's threads stop spinning


def race(job: Job, names: list[str]) -> dict[str, float]:
    """Print a table, and give each route's median in seconds."""
    job_file = Path(job["scratch"], "job.json")
    job_file.write_text(json.dumps(job))
    with ExitStack() as stack:
        workers, answers, failures = {}, {}, {}
        for name in names:
            python = job["peers_python"] if name == "FastDeploy" else sys.executable
            log = Path(job["scratch"], "log")
            worker = stack.enter_context(
                _start([python, Path(__file__).with_name("routes.py"), job_file, name], log)
            )
            if answer := worker.stdout.readline():
                workers[name], answers[name] = worker, json.loads(answer)
            else:
                failures[name] = log.read_text(errors="replace").strip().rpartition("\n")[2][:70]

        times = _take_turns(workers)

    medians = {name: float(np.median(each)) for name, each in times.items()}
    expected = np.array(answers[next(iter(ROUTES))])
    limits = Limits.of(s["suppression"] for s in job["card"]["stages"] if s["kind"] == "nms")
    for name, seconds in medians.items():
        answer = answers[name]
        check = "" if answer is None else _compared(np.array(answer), expected, limits)
        print(f"  {name:27}{seconds * 1000:9.2f} ms {seconds / medians['deploy']:6.2f}×  {check}")
    for name, failure in failures.items():
        print(f"  {name:27}does not run: {failure}")
    return medians


def _take_turns(workers: dict[str, Any]) -> dict[str, list[float]]:
    times: dict[str, list[float]] = {name: [] for name in workers}
    rounds, deadline, shuffle = 0, time.monotonic() + LEAST_SECONDS, random.Random(0)
    while rounds < LEAST_ROUNDS or time.monotonic() < deadline:
        for name in shuffle.sample(list(workers), len(workers)):
            time.sleep(PAUSE)
            count = max(1, round(SECONDS_A_TURN / np.median(times[name] or [0.1])))
            # A short run's first call pays for the caches that the others emptied.
            times[name] += _timed(workers[name], count + (count > 1))[-count:]
        rounds += 1
    return times


def _start(command: list[Any], log: Path) -> Any:
    if not Path(command[0]).exists():
        command = [sys.executable, "-c", "raise SystemExit('it is not installed')"]
    with log.open("w") as errors:
        return subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors, text=True
        )


def _timed(worker: Any, count: int) -> list[float]:
    print(count, file=worker.stdin, flush=True)
    return json.loads(worker.stdout.readline())


def _compared(found: Any, expected: Any, limits: Limits) -> str:
    if expected.size == 0:
        return f"{len(found)} boxes, and none expected"
    if expected.ndim == 1 or expected.dtype.kind != "f":
        return f"{np.mean(found == expected):.2%} agree"
    ours, theirs = _detections(expected), _detections(found.reshape(-1, 6))
    near = (best_likeness(ours, theirs, heeds_scores=False) > 0.9).sum()
    boxes = pair(ours, theirs, limits)
    ties = f", {boxes.excused} tie at a limit" if boxes.excused else ""
    return f"{boxes.paired} of {boxes.total} boxes match{ties}, {near} at IoU 0.9"


def _detections(table: np.ndarray) -> Detections:
    rows = Rows.unpack(table)
    rows = rows.pick(np.argsort(-rows.confidence))
    return Detections(rows.xyxy, rows.confidence, rows.class_id, [""] * rows.length)
