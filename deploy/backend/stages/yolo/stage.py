"""A card's NMS with heads, as two stages: a graph that decodes them, and the choice of rows."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from deploy.backend.graph.editing import extract, fold_constants, is_quantised, model_of
from deploy.backend.openvino_api import ops, ov
from deploy.backend.stages.base import Batch, Request, Stage, Tensors
from deploy.backend.stages.graph import GraphStage
from deploy.backend.stages.nms import NmsStage, score_floor
from deploy.backend.stages.yolo import boxes
from deploy.backend.stages.yolo.boxes import DecodedBoxes, decode_heads
from deploy.card import Card, Nms
from deploy.geometry.detector_outputs import Candidates


def with_decoding(earlier: list[Stage], nms: Nms, card: Card, may_join: bool) -> list[Stage]:
    """If the network gives the heads and nothing else, it can decode them in the same call."""
    joins = may_join and [set(stage.outputs) for stage in earlier] == [set(nms.inputs)]
    before, inputs = ([], earlier[0].inputs) if joins else (earlier, nms.inputs)
    decoded = [
        _name(part, picture) for picture in range(card.batch) for part in DecodedBoxes._fields
    ]
    return [
        *before,
        YoloDecoding(inputs, decoded, joins, card, nms),
        YoloNms(decoded, nms.outputs, False, nms.suppression),
    ]


@cache
def _name(part: str, picture: int) -> str:
    return f"deploy.{part}.{picture}"


@dataclass
class YoloDecoding(GraphStage):
    """Its graph has two more inputs: each picture's width and height twice, and the score floor."""

    nms: Nms

    def wanted_channels_last(self, whole: ov.Model) -> set[str]:
        """It puts a cell's values together."""
        return set(self.nms.inputs)

    def graph(self, whole: ov.Model, transposed: set[str]) -> ov.Model:
        part, batch = extract(whole, self.inputs, self.nms.inputs), self.card.batch
        if not is_quantised(part):
            fold_constants(part)
        parameters = self._parameters(part, self.nms.inputs, transposed)
        heads = [result.input_value(0) for result in part.get_results()]
        sizes, floor = ops.parameter([batch, 4], np.float32), ops.parameter([1], np.float32)
        outputs = [
            output
            for picture, size in enumerate(ops.split(sizes, 0, batch).outputs())
            for output in decode_heads(heads, self.nms, picture, size, floor)
        ]
        return model_of(outputs, [*parameters, sizes, floor])

    def run(self, tensors: Tensors, batch: Batch, request: Request | None) -> Tensors:
        assert request
        sizes, floor = request.buffer(len(self.inputs)), request.buffer(len(self.inputs) + 1)
        sizes[:] = [told.picture[::-1] * 2 for told in batch.told]
        floor[0] = score_floor(self.nms.suppression, batch.threshold)
        return super().run(tensors, batch, request)


class YoloNms(NmsStage):
    def candidates(self, tensors: Tensors, picture: int) -> Candidates:
        return Candidates(tensors[_name("boxes", picture)], tensors[_name("scores", picture)])

    def _table(self, tensors: Tensors, picture: int, floor: float) -> np.ndarray:
        quick = tensors[_name("rows", picture)]
        if boxes.are_usable(quick, tensors[_name("boxes", picture)], self.rule):
            return quick
        return super()._table(tensors, picture, floor)
