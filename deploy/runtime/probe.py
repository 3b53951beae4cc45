"""Run compiled graphs on one made-up input, to compare their answers or their speed."""

import time
from collections.abc import Sequence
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
    return [tensor.data for tensor in request.output_tensors]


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
    """Typical times, taken in turns so that a busy moment hits all alike."""
    times = np.zeros((rounds, len(requests)))
    for turn, place in np.ndindex(times.shape):
        start = time.perf_counter()
        requests[place].infer(share_outputs=True)
        times[turn, place] = time.perf_counter() - start
    return list(np.percentile(times, 30, axis=0).tolist())
