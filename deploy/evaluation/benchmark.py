"""`deploy benchmark`: a model's latency by stage, throughput, load time and memory."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from deploy.backend.devices.finding import full_name, present_devices
from deploy.backend.devices.precisions import offered_by
from deploy.backend.devices.settings import RuntimeSettings
from deploy.backend.model_file import ModelFile
from deploy.card import Size
from deploy.demo import SCENE
from deploy.errors import DeviceError
from deploy.evaluation.verify.tasks import criteria_of
from deploy.geometry.scaling import USUAL_PICTURE, at_or_above
from deploy.loading import exported, load, predictor_for
from deploy.media.canvas import canvas_size
from deploy.media.pictures.decoding import Pixels, decode
from deploy.support.process import leave_cores_to
from deploy.tasks.base.predictor import Predictor, runner_of
from deploy.tasks.base.result import Result

_STAGES = ("preprocess", "inference", "postprocess", "total")
_LEAST_RUNS = 5


def interleaved_seconds(jobs: Sequence[Callable[[], object]], seconds: float = 3) -> list[float]:
    """Each job's median time, after a round to warm up. A busy moment hits all alike."""
    rounds: list[np.ndarray] = []
    deadline = time.monotonic() + seconds
    while len(rounds) <= _LEAST_RUNS or time.monotonic() < deadline:
        clock = [time.perf_counter()]
        for job in jobs:
            job()
            clock.append(time.perf_counter())
        rounds.append(np.diff(clock))
    return list(np.median(rounds[1:], axis=0).tolist())


def benchmark(
    model: str | Path, picture: Path | None, seconds: float, hint: str | None, **options: Any
) -> dict[str, Any]:
    """Without a hint, latency and throughput are each measured under the one that suits them."""
    path, pixels = exported(model), decode(picture or SCENE, bits=options.get("bits"))
    start = time.perf_counter()
    predictor = predictor_for(ModelFile(path), hint=hint or "latency", **options)
    load_seconds = time.perf_counter() - start
    leave_cores_to(predictor.device)

    pixels = pixels if picture else _at_usual_size(pixels, predictor)
    runner_of(predictor).warm_up(pixels)
    assert predictor.card.preprocess
    runs: list[list[float]] = []
    deadline = time.monotonic() + seconds
    while len(runs) < _LEAST_RUNS or time.monotonic() < deadline:
        _, clock = runner_of(predictor).timed([pixels], predictor.threshold)
        runs.append([*np.diff(clock), clock[-1] - clock[0]])
    median, p99 = (1000 * np.percentile(runs, [50, 99], axis=0)).round(3).tolist()
    report = {
        "model": str(model),
        "device": predictor.device,
        "device_name": ", ".join(map(full_name, predictor.device.split(","))),
        "precision": predictor.precision,
        "tuning": predictor.tuning,
        "input_size": list(canvas_size(pixels, predictor.card.preprocess)),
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
        runner_of(predictor).warm_up(pixels)
    predictor.predict([pixels] * predictor.in_flight)
    count = max(len(runs), 3 * predictor.in_flight)
    start = time.perf_counter()
    for _ in predictor.stream([pixels] * count):
        pass
    return report | {"throughput_fps": round(count / (time.perf_counter() - start), 2)}


def benchmark_all(
    model: str | Path,
    picture: Path | None,
    seconds: float,
    hint: str | None,
    precision: str | None,
    **options: Any,
) -> Iterator[dict[str, Any]]:
    """A report for each device and precision, compared with the CPU in f32."""
    path, pixels = exported(model), decode(picture or SCENE, bits=options.get("bits"))
    wanted = RuntimeSettings(precision=precision).precision
    forms = [(device, each) for device in present_devices() for each in offered_by(device)]
    if wanted and not (forms := [form for form in forms if form[1] == wanted]):
        raise DeviceError(f"no device here computes in {wanted}. Leave out --precision.")

    def answer(device: str, precision: str) -> Result:
        predictor = predictor_for(
            ModelFile(path), device, precision=precision, hint=hint or "latency", **options
        )
        given = pixels if picture else _at_usual_size(pixels, predictor)
        return predictor.predict(given, runner_of(predictor).threshold_for_all)

    criteria, exact = criteria_of(str(ModelFile(path).usable_card().task)), answer("CPU", "f32")
    # First, since it is the baseline for the others' speed.
    forms.sort(key=lambda form: form != ("CPU", "f32"))
    baseline = None
    for device, each in forms:
        try:
            report = benchmark(
                model, picture, seconds, hint, device=device, precision=each, **options
            )
            agreement = criteria.mean_agreement([answer(device, each)], [exact])
        except DeviceError as error:
            yield {"model": str(model), "device": device, "precision": each, "error": str(error)}
        else:
            del report["peak_memory_mb"]  # the process has held the earlier rows too
            median = report["latency_ms"]["total"]["median"]
            baseline = median if (device, each) == ("CPU", "f32") else baseline
            speedup = baseline and round(baseline / median, 2)
            yield report | {"speedup": speedup, "agreement": round(agreement, 4)}


def _at_usual_size(pixels: Pixels, predictor: Predictor[Any]) -> Pixels:
    """The bundled picture, for a model whose time depends on the picture's size."""
    if predictor.card.preprocess and predictor.card.preprocess.size:
        return pixels

    def tried(size: Size) -> Pixels:
        predictor.predict(resized := decode(cv2.resize(pixels, size[::-1])))
        return resized

    return at_or_above(USUAL_PICTURE, tried)


def _peak_megabytes() -> int | None:
    if sys.platform == "win32":
        return None
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6)
