"""Run compiled graphs on one made-up input, to compare their answers or their speed."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray


def primed(compiled: Any, is_picture: bool = False) -> Any:
    """A request that has run once. Every graph with the same inputs gets the same values."""
    request, rng = compiled.create_infer_request(), np.random.default_rng(0)
    for place, tensor in enumerate(request.input_tensors):
        if is_picture and place == 0:
            # Blotches excite a network as a photograph does; plain noise averages out.
            _, height, width, channels = tensor.data.shape
            blotches = rng.uniform(0, 255, (height // 12 + 2, width // 12 + 2, channels))
            tensor.data[:] = cv2.resize(blotches, (width, height)).reshape(height, width, channels)
        else:
            tensor.data[...] = rng.random(tensor.data.shape, np.float32)
    request.infer(share_outputs=True)
    return request


def outputs_of(request: Any) -> list[NDArray[Any]]:
    """Those of fixed shape: in the others, a rounding error can add a row."""
    pairs = zip(request.model_outputs, request.output_tensors, strict=True)
    return [tensor.data for port, tensor in pairs if port.partial_shape.is_static]


def disagreement(compiled: Any, trusted: Any, is_picture: bool = True) -> float:
    requests = [primed(each, is_picture) for each in (compiled, trusted)]
    return difference(*map(outputs_of, requests))


def tensor_error(ours: NDArray[Any], theirs: NDArray[Any], least: float = 1e-6) -> float:
    """The largest error against the largest value; for whole numbers, the share that differ."""
    if ours.size != theirs.size:
        return np.inf
    ours, theirs = ours.ravel(), theirs.ravel()
    if theirs.dtype.kind != "f":
        return float(np.mean(ours != theirs)) if ours.size else 0.0
    with np.errstate(invalid="ignore"):
        gaps = np.where(
            (ours == theirs) | (np.isnan(ours) & np.isnan(theirs)), 0, np.abs(ours - theirs)
        )
    largest = np.abs(theirs[np.isfinite(theirs)]).max(initial=least)
    return float(np.nan_to_num(gaps.max(initial=0) / largest, nan=np.inf, posinf=np.inf))


def difference(found: Sequence[NDArray[Any]], expected: Sequence[NDArray[Any]]) -> float:
    """The worst output's error. A lone number has no range, and need only be finite."""
    if not all(np.isfinite(x).all() for x in found):
        return np.inf
    pairs = zip(found, expected, strict=True)
    return max((tensor_error(a, b, least=1e-3) for a, b in pairs if b.size > 1), default=0.0)


def seconds_each(requests: Sequence[Any], rounds: int) -> list[float]:
    jobs = [partial(request.infer, share_outputs=True) for request in requests]
    # Below the median: on a shared box, what disturbs a run only ever slows it.
    return list(np.percentile(time_in_turns(jobs, rounds), 30, axis=0).tolist())


def time_in_turns(
    jobs: Sequence[Callable[[], object]], rounds: int, seconds: float = 0
) -> NDArray[Any]:
    """[round, job] times, for at least so many rounds and so long. A busy moment hits all alike."""
    times: list[Any] = []
    deadline = time.monotonic() + seconds
    while len(times) < rounds or time.monotonic() < deadline:
        clock = [time.perf_counter()]
        for job in jobs:
            job()
            clock.append(time.perf_counter())
        times.append(np.diff(clock))
    return np.array(times)
