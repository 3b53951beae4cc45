"""Latency against the peers: every route takes turns in one run, and its answer is checked."""

import json
import os
import random
import subprocess
import sys
import time
from contextlib import ExitStack
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from routes import APART, NEED_ONE_SIZE, Job, is_peer
from turns import PAUSE, Entry, ask, take_turns

from deploy.evaluation.verify.tasks.detection.pairing import NmsLimits, pair
from deploy.geometry.detector_outputs import Rows
from deploy.geometry.matching import best_likeness
from deploy.tasks.detection.result import Detections

FILES_A_TURN = 8
STREAM_ROUNDS = 4  # the first warms up


def race(job: Job, names: list[str]) -> dict[str, dict[str, Entry]]:
    """For each of the job's inputs, by title, an entry for each route."""
    log, start = Path(job["scratch"], "log"), partial(_start_route, job)
    for name in {"deploy", "deploy, INT8"}.intersection(names):
        with start(name) as first_load:  # so that its peak is that of every later start
            first_load.communicate()
    with ExitStack() as stack:
        workers, failures = {}, {}
        for name in names:
            if (worker := stack.enter_context(start(name))).stdout.readline():
                workers[name] = worker
            else:
                cause = log.read_text(errors="replace").strip().rpartition("\n")[2][:70]
                failures[name] = Entry(np.nan, 0, cause)
        entries = _folder_entries(workers, job["folder"]) if job["folder"] else {}
        entries |= {title: _entries(job, workers, x) for title, x in job["inputs"].items()}
        return {title: each | failures for title, each in entries.items()}


def race_streams(job: Job, names: list[str]) -> dict[str, dict[str, Entry]]:
    """The time for each file of a list. A peer gets a process on each core, and shares the list."""
    cores, shuffle = sorted(os.sched_getaffinity(0)), random.Random(0)
    with ExitStack() as stack:
        teams = {}
        for name in names:
            teams[name] = []
            for core in cores if is_peer(name) else [None]:
                teams[name].append(worker := stack.enter_context(_start_route(job, name, core)))
                if not worker.stdout.readline():
                    del teams[name]
                    break
        entries: dict[str, dict[str, Entry]] = {}
        for title, files in job["streams"].items():
            times: dict[str, list[float]] = {name: [] for name in teams}
            for _ in range(STREAM_ROUNDS):
                for name in shuffle.sample(list(teams), len(teams)):
                    time.sleep(PAUSE)
                    times[name].append(_shared_seconds(teams[name], files) / len(files))
            entries[title] = {x: Entry(float(np.median(times[x][1:])), 0, "") for x in teams}
        return entries


def _shared_seconds(team: list[Any], files: list[str]) -> float:
    started = time.perf_counter()
    for place, worker in enumerate(team):
        print(json.dumps([files[place :: len(team)], 1]), file=worker.stdin, flush=True)
    for worker in team:
        worker.stdout.readline()
    return time.perf_counter() - started


def _start_route(job: Job, name: str, core: int | None = None) -> Any:
    (job_file := Path(job["scratch"], "job.json")).write_text(json.dumps(job))
    python = job["peers_python"] if name in APART else sys.executable
    command = [python, Path(__file__).with_name("routes.py"), job_file, name]
    if not Path(python).exists():
        command = [sys.executable, "-c", "raise SystemExit('it is not installed')"]
    pinning = [] if core is None else ["taskset", "--cpu-list", str(core)]
    with Path(job["scratch"], "log").open("w") as errors:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": errors}
        return subprocess.Popen([*pinning, *command], text=True, **pipes)


def _folder_entries(workers: dict[str, Any], files: list[str]) -> dict[str, dict[str, Entry]]:
    """The mean time for a file, in a first pass that meets each size anew, and in a second."""
    names, shuffle = [name for name in workers if name not in NEED_ONE_SIZE], random.Random(0)
    seconds = {name: [0.0] * 2 for name in names}
    for number, first in product(range(2), range(0, len(files), FILES_A_TURN)):
        for name in shuffle.sample(names, len(names)):
            time.sleep(PAUSE)
            for file in files[first : first + FILES_A_TURN]:
                seconds[name][number] += ask(workers[name], file, 1)[0] / len(files)
    peaks = {name: ask(workers[name], files[0], 0)["peak"] for name in names}
    return {
        title: {name: Entry(seconds[name][number], peaks[name], "") for name in names}
        for number, title in enumerate(["a folder, cold", "a folder, warm"])
    }


def _entries(job: Job, workers: dict[str, Any], file: str | None) -> dict[str, Entry]:
    times = take_turns(workers, file)
    replies = {name: ask(worker, file, 0) for name, worker in workers.items()}
    expected = np.array(next(iter(replies.values()))["answer"])
    limits = NmsLimits.of(s["suppression"] for s in job["card"]["stages"] if s["kind"] == "nms")
    return {
        name: Entry(
            float(np.median(times[name])),
            reply["peak"],
            ""
            if reply["answer"] is None
            else _compared(np.array(reply["answer"]), expected, limits),
        )
        for name, reply in replies.items()
    }


def _compared(found: Any, expected: Any, limits: NmsLimits) -> str:
    if expected.size == 0:
        return f"{len(found)} boxes, and none expected"
    if expected.ndim > 2:
        return f"off by {abs(found - expected).max() / abs(expected).max():.0e} of the range"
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
