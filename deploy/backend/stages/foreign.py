"""The stages that turn the outputs of a detector from elsewhere into Paddle's rows."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from deploy.backend.stages.base import Batch, Request, Stage, Tensors
from deploy.backend.stages.nms import score_floor
from deploy.card import Column, Layout, Suppression
from deploy.geometry.detector_outputs import Candidates, Rows
from deploy.geometry.foreign_outputs import above, corners_of, finished, split
from deploy.geometry.nms import suppress


class ForeignStage(Stage):
    """Its outputs are the rows, how many belong to each picture, and perhaps their extras."""

    def run(self, tensors: Tensors, batch: Batch, request: Request | None) -> Tensors:
        found = [self._rows(tensors, batch, picture) for picture in range(batch.pictures)]
        outputs = (
            np.concatenate([rows.pack() for rows, _ in found]),
            np.array([rows.length for rows, _ in found], np.int32),
            np.concatenate([extras for _, extras in found]),
        )
        return dict(zip(self.outputs, outputs, strict=False))

    @abstractmethod
    def _rows(self, tensors: Tensors, batch: Batch, picture: int) -> tuple[Rows, np.ndarray]: ...


@dataclass
class LaidOutNms(ForeignStage):
    rule: Suppression
    layout: Layout

    def _rows(self, tensors: Tensors, batch: Batch, picture: int) -> tuple[Rows, np.ndarray]:
        outputs, layout = [tensors[name][picture] for name in self.inputs], self.layout
        floor = score_floor(self.rule, batch.threshold)
        boxes, scores, extras = above(split(outputs, layout, batch.told[0].canvas), layout, floor)
        corners = corners_of(boxes) if layout.has_centres else boxes
        rivals = np.hstack([boxes, extras]) if self.rule.method == "probiou" else corners
        kept = suppress(Candidates(rivals, scores), self.rule, floor)
        return Rows(kept.class_id, kept.confidence, corners[kept.source]), extras[kept.source]


@dataclass
class TableStage(ForeignStage):
    columns: list[Column]

    def _rows(self, tensors: Tensors, batch: Batch, picture: int) -> tuple[Rows, np.ndarray]:
        return finished(tensors[self.inputs[0]], self.columns, picture, len(batch.told))
