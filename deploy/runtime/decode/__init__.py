"""Box decoding and NMS on the host, in f32, for just the candidates that pass the threshold."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from deploy.card import Nms, Size
from deploy.runtime.decode.nms import suppress
from deploy.runtime.decode.yolo import decode_heads


def decode_detections(
    stage: Nms, inputs: list[NDArray[Any]], sizes: list[Size], batch: int, threshold: float
) -> tuple[NDArray[np.float32], NDArray[np.int32]]:
    """The rows and the counts that the file's own NMS would give, from `threshold` up."""
    # Only a better box can suppress another, so dropping the faint ones first changes nothing.
    just_below = np.nextafter(np.float32(threshold), np.float32(-1)) if threshold else -np.inf
    floor = max(stage.suppression.score_threshold, float(just_below))
    found, counts = [], np.zeros(batch, np.int32)
    for index, size in enumerate(sizes):
        if stage.heads:
            boxes, scores = decode_heads([x[index] for x in inputs], stage.heads, size, floor)
        elif inputs[1].ndim == 2:  # one picture's RoIs
            boxes, scores = inputs
        else:
            boxes, scores = inputs[0][index], inputs[1][index].T
        found.append(suppress(boxes, scores, stage.suppression, floor))
        counts[index] = len(found[-1])
    return np.concatenate(found), counts
