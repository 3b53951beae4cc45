"""Latency by stage, throughput, load time and memory of one model on this box."""

import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from deploy.backend.devices import full_name
from deploy.demo import SCENE
from deploy.loading import exported, load
from deploy.media.pictures import decode
from deploy.pipelines.process import leave_cores_to
from deploy.timing import time_in_turns

_STAGES = ("preprocess", "inference", "postprocess", "total")
_LEAST_RUNS = 5


def interleaved_seconds(jobs: Sequence[Callable[[], object]], seconds: float = 3) -> list[float]:
    """Each job's median time, after a round to warm up."""
    return list(np.median(time_in_turns(jobs, _LEAST_RUNS + 1, seconds)[1:], axis=0).tolist())


def benchmark(
    model: str | Path, picture: Path | None, seconds: float, hint: str | None, **options: Any
) -> dict[str, Any]:
    """Without a hint, latency and throughput are each measured under the one that suits them."""
    path, pixels = exported(model), decode(picture or SCENE, bits=options.get("bits"))
    start = time.perf_counter()
    predictor = load(path, hint=hint or "latency", **options)
    load_seconds = time.perf_counter() - start
    leave_cores_to(predictor.device)

    predictor.predict(pixels)
    runs: list[list[float]] = []
    deadline = time.monotonic() + seconds
    while len(runs) < _LEAST_RUNS or time.monotonic() < deadline:
        _, clock = predictor.timed([pixels], predictor.threshold)
        runs.append([*np.diff(clock), clock[-1] - clock[0]])
    median, p99 = (1000 * np.percentile(runs, [50, 99], axis=0)).round(3).tolist()
    report = {
        "model": str(model),
        "device": predictor.device,
        "device_name": full_name(predictor.device),
        "precision": predictor.precision,
        "tuning": predictor.tuning,
        "runs": len(runs),
        "latency_ms": {
            name: {"median": median[i], "p99": p99[i]} for i, name in enumerate(_STAGES)
        },
        "load_seconds": round(load_seconds, 3),
        "peak_memory_mb": _peak_megabytes(),
    }

    if hint is None:
        del predictor
        predictor = load(path, hint="throughput", **options)
    predictor.predict([pixels] * predictor.in_flight)
    count = max(len(runs), 3 * predictor.in_flight)
    start = time.perf_counter()
    for _ in predictor.stream([pixels] * count):
        pass
    return report | {"throughput_fps": round(count / (time.perf_counter() - start), 2)}


def _peak_megabytes() -> int | None:
    if sys.platform == "win32":
        return None
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6)
