"""The stage that gives the rows which a file's own NMS would."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from deploy.backend.stages.base import Batch, Request, Stage, Tensors
from deploy.card import Suppression
from deploy.geometry.detector_outputs import Candidates
from deploy.geometry.nms import suppress


@dataclass
class NmsStage(Stage):
    """Its outputs are the rows, and how many belong to each picture."""

    rule: Suppression

    def run(self, tensors: Tensors, batch: Batch, request: Request | None) -> Tensors:
        floor = score_floor(self.rule, batch.threshold)
        tables = [self._table(tensors, picture, floor) for picture in range(batch.pictures)]
        counts = np.array([len(table) for table in tables], np.int32)
        return dict(zip(self.outputs, (np.concatenate(tables), counts), strict=True))

    def candidates(self, tensors: Tensors, picture: int) -> Candidates:
        boxes, scores = (tensors[name] for name in self.inputs)
        return Candidates.of(boxes, scores, picture)

    def _table(self, tensors: Tensors, picture: int, floor: float) -> np.ndarray:
        return suppress(self.candidates(tensors, picture), self.rule, floor).rows.pack()


class IndexedNms(NmsStage):
    """For one picture. A third output is each row's candidate, by which its mask is found."""

    def run(self, tensors: Tensors, batch: Batch, request: Request | None) -> Tensors:
        candidates = self.candidates(tensors, 0)
        kept = suppress(candidates, self.rule, score_floor(self.rule, batch.threshold))
        index = kept.source
        if candidates.boxes.ndim == 3:
            index = index * candidates.boxes.shape[1] + kept.class_id
        outputs = (
            kept.rows.pack(),
            np.array([kept.length], np.int32),
            index.astype(np.int32)[:, None],
        )
        return dict(zip(self.outputs, outputs, strict=True))


def score_floor(rule: Suppression, threshold: float) -> float:
    """Only a better box can suppress another, so scores up to this can be dropped first."""
    return max(rule.score_threshold, _just_below(threshold), 0)


@lru_cache(maxsize=64)
def _just_below(score: float) -> float:
    return float(np.nextafter(np.float32(score), np.float32(-1)))
