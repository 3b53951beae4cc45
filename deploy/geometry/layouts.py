"""Candidates from the outputs of a detector that was made elsewhere."""

from collections.abc import Sequence

import numpy as np

from deploy.card import Layout
from deploy.geometry.nms import Candidates


def split(outputs: Sequence[np.ndarray], is_transposed: bool) -> tuple[np.ndarray, np.ndarray]:
    """One picture's boxes [n, 4], and all the scores of each, as they are."""
    values = outputs[-1].T if is_transposed else outputs[-1]
    return (
        (outputs[0].reshape(-1, 4), values) if len(outputs) > 1 else (values[:, :4], values[:, 4:])
    )


def candidates_in(outputs: Sequence[np.ndarray], layout: Layout, floor: float) -> Candidates:
    """Those that can score above `floor`."""
    boxes, scores = split(outputs, layout.is_transposed)
    kept = np.flatnonzero((scores[:, 0] if layout.has_objectness else scores.max(1)) > floor)
    boxes, scores = boxes[kept], scores[kept]
    if layout.has_centres:
        boxes = np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2])
    return Candidates(boxes, scores[:, 1:] * scores[:, :1] if layout.has_objectness else scores)
