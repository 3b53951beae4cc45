"""The layouts of detectors from elsewhere, and those that a graph's outputs have the shape of."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import permutations
from typing import NamedTuple

from deploy.card import Column, Layout, Size
from deploy.card.readouts import ExtraValues
from deploy.converter.configs import coco
from deploy.converter.graph.builder import Tensor
from deploy.converter.readouts.base import is_background
from deploy.geometry.detector_outputs import WIDTH
from deploy.geometry.foreign_outputs import grid_of
from deploy.support.wording import counted

FRACTIONS = "_fractions"
_CENTRED: list[Column] = ["centre_and_size", "score", "class"]
COLUMNS: dict[str, list[Column]] = {
    "rows": ["box", "score", "class"],
    "paddle_rows": ["class", "score", "box"],
    "rtdetr": _CENTRED,
    "yolov7_rows": ["picture", "box", "class", "score"],
    "yolonas_rows": ["picture", "box", "score", "class"],
    "ssd_rows": ["picture", "class", "score", "box"],
}
_DESCRIPTIONS = {
    "yolov5": "a box, an objectness and class scores for each candidate",
    "yolov8": "a box and class scores for each candidate",
    "yolox": "YOLOX's candidates",
    "picodet": "PicoDet's scores and distances for each stride",
    "boxes_scores": "boxes, and class scores apart from them",
    "rtdetr_scores": "a box and class scores for each query, with no NMS",
    "rfdetr": "boxes, and logits apart from them, with no NMS",
}
_EXTRAS = {"_seg": "masks", "_pose": "keypoints", "_obb": "an angle"}
_STRIDES = 4, 8, 16, 32, 64, 128
_MOST_QUERIES = 1000


class Hints(NamedTuple):
    """What is known of a detector apart from its outputs."""

    batch: int
    canvas: Size
    labels: list[str]  # that are sure to be its own
    keypoints: tuple[int, int] | None


@dataclass(frozen=True)
class Reading:
    """One way to read the outputs. It has either candidates in a `layout`, or finished rows."""

    name: str
    tensors: list[Tensor]
    layout: Layout | None = None
    columns: list[Column] | None = None
    classes: int | None = None
    first_class: int = 0
    in_fractions: bool = False
    extras: ExtraValues | None = None
    prototypes: Tensor | None = None

    @property
    def has_centres(self) -> bool:
        return self.layout.has_centres if self.layout else "centre_and_size" in (self.columns or ())

    @property
    def key(self) -> str:
        """For `outputs`."""
        has_both = self.name in ("yolov5", "yolov8", "rows", "paddle_rows", "boxes_scores")
        return self.name + FRACTIONS * (self.in_fractions and has_both)

    def __str__(self) -> str:
        ending = next(filter(self.name.endswith, _EXTRAS), "")
        what = _DESCRIPTIONS.get(self.name.removesuffix(ending))
        columns = ", ".join(self.columns or ()).replace("centre_and_size", "box")
        box = "centre and size" if self.has_centres else "corners"
        facts = [
            *([counted(self.classes, "class", "classes")] if self.classes else []),
            *(["a background first"] if self.first_class else []),
            f"{box} in {'fractions' if self.in_fractions else 'pixels'}",
            *([f"with {_EXTRAS[ending]}"] if ending else []),
        ]
        return f"{self.key}: {what or f'finished rows of {columns}'} ({', '.join(facts)})"

    def fits(self, labels: list[str]) -> bool:
        count = len(labels) - bool(self.first_class and is_background(labels[0]))
        is_by_coco_id = self.name == "rfdetr" and (self.classes, count) == coco.COUNTS
        return self.classes in (None, count) or is_by_coco_id


def by_shape(outputs: list[Tensor], hints: Hints) -> list[Reading]:
    outputs = [x for x in outputs if x.is_float]
    tables = [x for x in outputs if x.rank == 3]
    if levels := list(_picodet(tables, hints)):
        return levels
    if tables and not set.intersection(*({*x.shape[1:]} for x in tables)):
        return []  # each level of a pyramid has its own, still to be decoded
    maps = [x for x in outputs if x.rank == 4 and x.is_static]
    pairs = [
        reading
        for boxes, scores in permutations(outputs, 2)
        if boxes.is_static and scores.is_static and boxes.dims[2:] in ((4,), (1, 4))
        for reading in _boxes_and_scores(boxes, scores, maps, hints.labels)
    ]
    rows = (reading for x in outputs for reading in _rows(x, maps, hints))
    whole = (x for x in tables if x.is_static and x.shape[0] == hints.batch)
    return pairs or [*rows, *(reading for x in whole for reading in _table(x, maps, hints))]


def _rows(x: Tensor, maps: list[Tensor], hints: Hints) -> Iterator[Reading]:
    if x.rank < 2 or not (width := x.shape[-1]):
        return
    if width == WIDTH + 1 and set(x.shape[:-2]) <= {1}:
        yield from (Reading(n, [x], columns=own) for n, own in COLUMNS.items() if "picture" in own)
    if x.shape[:-2] == (hints.batch,) or x.rank - 1 == hints.batch == 1:
        names = ("rows", "paddle_rows", "rtdetr") * (width == WIDTH)
        yield from (Reading(name, [x], columns=COLUMNS[name]) for name in names)
        for count, reading in _extras(Reading("rows", [x]), maps, hints, width - WIDTH):
            if count == width - WIDTH:
                yield replace(
                    reading, columns=_CENTRED if reading.extras == "angle" else COLUMNS["rows"]
                )


def _extras(
    plain: Reading, maps: list[Tensor], hints: Hints, likely: int
) -> Iterator[tuple[int, Reading]]:
    """With how many values each adds to a box: for keypoints `likely`, unless that is told."""
    yield 1, replace(plain, name=f"{plain.name}_obb", extras="angle")
    joints, values = hints.keypoints or (likely // 3, 3)
    if joints > 0:
        kind: ExtraValues = "keypoints" if values == 3 else "keypoints_xy"
        yield joints * values, replace(plain, name=f"{plain.name}_pose", extras=kind)
    for x in maps:
        yield (
            x.dims[1],
            replace(plain, name=f"{plain.name}_seg", extras="mask_weights", prototypes=x),
        )


def _table(x: Tensor, maps: list[Tensor], hints: Hints) -> Iterator[Reading]:
    """With the candidates along the longer axis first."""
    is_wide = x.dims[1] < x.dims[2]
    for is_transposed in (is_wide, not is_wide):
        count, values = x.dims[1:][:: -1 if is_transposed else 1]
        for name, has_objectness in (("yolov5", True), ("yolov8", False)):
            layout = Layout(
                has_objectness=has_objectness,
                has_centres=True,
                is_transposed=is_transposed,
                best_class_only=not has_objectness,
            )
            if (rest := values - 4 - has_objectness) <= 0:
                continue
            yield (plain := Reading(name, [x], layout, classes=rest))
            likely = rest - (len(hints.labels) or 1)
            for added, reading in _extras(plain, maps, hints, likely):
                if rest > added and (reading.prototypes or not has_objectness):
                    own = layout.model_copy(update={"classes": rest - added})
                    yield replace(reading, layout=own, classes=rest - added)
            if has_objectness and not is_transposed:
                yield from _yolox(plain, layout, count, hints.canvas)
            elif not is_transposed and count <= _MOST_QUERIES:
                yield replace(plain, name="rtdetr_scores")


def _yolox(plain: Reading, layout: Layout, count: int, canvas: Size) -> Iterator[Reading]:
    for strides in ([8, 16, 32], [8, 16, 32, 64]):
        if count == sum(math.prod(grid_of(canvas, stride)) for stride in strides):
            changes = {"undecoded": "offsets", "strides": strides, "best_class_only": True}
            yield replace(plain, name="yolox", layout=layout.model_copy(update=changes))


def _picodet(tables: list[Tensor], hints: Hints) -> Iterator[Reading]:
    by_cells = {math.prod(grid_of(hints.canvas, stride)): stride for stride in _STRIDES}
    levels = {n: own for n in by_cells if (own := [x for x in tables if x.shape[1] == n])}
    widths = {tuple(x.shape[2] or 0 for x in own) for own in levels.values()}
    if len(levels) < 2 or len(tables) != 2 * len(levels) or len(widths) != 1:
        return
    layout = Layout(undecoded="distributions", strides=[by_cells[n] for n in levels])
    for order in (-1, 1):  # PaddleDetection gives the scores first
        tensors = [x for own in levels.values() for x in own[::order]]
        if tensors[0].side(2) % 4 == 0 and tensors[0].side(2) > 4:
            yield Reading("picodet", tensors, layout, classes=tensors[1].side(2))


def _boxes_and_scores(
    boxes: Tensor, scores: Tensor, maps: list[Tensor], labels: list[str]
) -> Iterator[Reading]:
    for is_transposed in (False, True) if scores.rank == 3 else ():
        if scores.dims[1 + is_transposed] != boxes.dims[1]:
            continue
        columns, pair = scores.dims[2 - is_transposed], [boxes, scores]
        has_spare = bool(labels) and columns == len(labels) + 1
        first = int(has_spare or (columns == len(labels) and is_background(labels[0])))
        layout = Layout(is_transposed=is_transposed)
        yield Reading("boxes_scores", pair, layout, classes=columns - first, first_class=first)
        if not is_transposed:  # its spare column is the last
            masks = [x for x in maps if x.dims[1] == boxes.dims[1] and x is not boxes][:1]
            layout = Layout(has_centres=True, has_logits=True, classes=columns - has_spare)
            reading = Reading("rfdetr", pair + masks, layout, classes=layout.classes)
            yield replace(reading, extras="mask_logits" if masks else None)
