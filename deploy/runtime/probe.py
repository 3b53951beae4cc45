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


def difference(found: Sequence[NDArray[Any]], expected: Sequence[NDArray[Any]]) -> float:
    """The worst output's error against its largest value; for labels, the share that differ."""
    errors = [0.0]
    for ours, theirs in zip(found, expected, strict=True):
        if ours.shape != theirs.shape or not np.isfinite(ours).all():
            return np.inf
        if theirs.dtype.kind != "f":
            errors.append(float(np.mean(ours != theirs)))
        elif theirs.size > 1:
            errors.append(float(np.abs(ours - theirs).max() / max(np.abs(theirs).max(), 1e-3)))
    return max(errors)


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
