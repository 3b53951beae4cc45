"""How far two results for one picture agree."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from deploy.results import Classes, Detections, Embedding, Mask, Result


def overlaps(a: Detections, b: Detections) -> NDArray[Any]:
    """The IoU of every pair, or 0 where their classes differ."""
    low = np.maximum(a.xyxy[:, None, :2], b.xyxy[:, :2]).astype(float)
    shared = (np.minimum(a.xyxy[:, None, 2:], b.xyxy[:, 2:]) - low).clip(0).prod(-1)
    first, second = ((x.xyxy[:, 2:] - x.xyxy[:, :2]).clip(0).prod(-1, dtype=float) for x in (a, b))
    iou = shared / np.maximum(first[:, None] + second - shared, 1e-12)
    return np.where(a.class_id[:, None] == b.class_id, iou, 0)


def agreement(ours: Result, theirs: Result) -> tuple[float, float]:
    """How much agrees, and out of how much, so that pictures can be added up."""
    match ours, theirs:
        case Detections(), Detections():
            # A box counts by its squared score, so that the many faint ones do not drown the rest.
            # It is matched as far as a box of its class overlaps it and shares its score.
            a, b = ours.confidence[:, None], theirs.confidence
            match_ = overlaps(ours, theirs) * (1 - np.abs(a - b))
            weights = np.concatenate([ours.confidence, theirs.confidence]).astype(float) ** 2
            best = np.concatenate([match_.max(1, initial=0), match_.max(0, initial=0)])
            return float(best @ weights), float(weights.sum())
        case Classes(), Classes():
            return float(ours.class_id[0] == theirs.class_id[0]), 1.0
        case Mask(), Mask():
            return float(np.mean(ours.mask == theirs.mask)), 1.0
        case Embedding(), Embedding():
            lengths = np.linalg.norm(ours.vector) * np.linalg.norm(theirs.vector)
            is_equal = np.array_equal(ours.vector, theirs.vector)
            return float(ours.vector @ theirs.vector / lengths) if lengths else float(is_equal), 1.0
    raise TypeError("the results are of different kinds")


def mean_agreement(ours: list[Any], theirs: list[Any]) -> float:
    agreed, total = np.sum([agreement(a, b) for a, b in zip(ours, theirs, strict=True)], axis=0)
    return float(agreed / total) if total else 1.0
