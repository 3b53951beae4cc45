"""Find where a detector's decoding starts, whatever the model is called."""

from typing import Literal

import numpy as np

from deploy.card import Role, Suppression
from deploy.card.readouts import DetectionReadout
from deploy.converter.context import Context
from deploy.converter.graph import Graph, ancestors
from deploy.converter.readouts.base import Reader, Reading, mismatch
from deploy.converter.stages import cut_detector
from deploy.converter.tensor import Composite, Tensor, describe
from deploy.converter.yolo_heads import start_at_heads
from deploy.errors import ModelError

# PaddleDetection's settings for its anchor-free detectors.
_USUAL_SUPPRESSION = Suppression(
    score_threshold=0.01, nms_threshold=0.6, nms_top_k=1000, keep_top_k=100
)


def _has_nms(g: Graph) -> bool:
    return any(part.op == "nms" for part in g.composites)


def _read(g: Graph, context: Context, batch: int) -> Reading:
    if not _has_nms(g) and len(g.outputs) == 1 and g.outputs[0].shape[:-1] == (batch,):
        raise mismatch(g, "detection")
    targets, readout = _rows_and_counts(g, context, batch)
    return cut_detector(g, targets), readout


def _rows_and_counts(
    g: Graph, context: Context, batch: int
) -> tuple[list[Tensor], DetectionReadout]:
    """What a predictor reads. Adds or shortens the graph's NMS composite."""
    roles, suppression = context.roles, context.recipe.suppression if context.recipe else None
    lists = [x for x in g.outputs if x.is_float and x.shape in ((None, 6), (None, None))]
    rows = lists[0] if lists else None
    suppressions = [part for part in g.composites if part.op == "nms"]
    nms = suppressions[0] if len(suppressions) == 1 else None
    if len(suppressions) > 1:
        # A threshold could not be applied before each of them, so they run as the file has them.
        g.composites = [part for part in g.composites if part.op != "nms"]
        if len(lists) > 1 or batch > 1:
            raise ModelError(
                f"it runs NMS {len(suppressions)} times, which a predictor reads only as one list "
                "of boxes at a batch of 1. Run the file with OpenVINO directly."
            )
    if nms is None and rows is None:
        nms = _added_nms(g, batch, suppression or _USUAL_SUPPRESSION)
        rows = nms.outputs[0]
    if rows is None:
        raise _raw_outputs(g)

    targets = [rows]
    if batch > 1:
        counts = [x for x in g.outputs + (nms.outputs if nms else []) if x.shape == (batch,)]
        if not counts:
            raise ModelError("its rows do not say which picture they belong to. Use --batch 1.")
        targets.append(counts[0])

    classes, first_class, background_is_last = None, 0, False
    if nms:
        scores = nms.inputs[1]
        if scores.rank == 3 and scores.shape[0] != batch:
            raise ModelError("its heads are built for another picture size or batch")
        background, columns = nms.attrs["suppression"].background_label, scores.shape[1] or 0
        first_class, background_is_last = int(background == 0), background == columns - 1 > 0
        classes = columns - first_class - background_is_last
    ends = [rows, *(nms.inputs if nms else [])]
    boxes_in, spans_canvas = _frame(ends, roles, context.has_priors), _spans_canvas(ends, roles)
    if nms:
        start_at_heads(g, nms, roles)
    readout = DetectionReadout(
        tensors=[x.name for x in targets],
        classes=classes,
        boxes_in=boxes_in,
        first_class=first_class,
        background_is_last=background_is_last,
        spans_canvas=spans_canvas,
    )
    return targets, readout


def _raw_outputs(g: Graph) -> ModelError:
    shapes = ", ".join(describe(x.shape) for x in g.outputs)
    return ModelError(
        f"its outputs ({shapes}) are not decoded boxes. Export it from PaddleDetection again with "
        "its post-processing: without exclude_post_process=True, export.post_process=False or "
        "export.benchmark=True."
    )


def _added_nms(g: Graph, batch: int, suppression: Suppression) -> Composite:
    """NMS on the host alone, for outputs of boxes [n, m, 4] and scores [n, classes, m]."""
    for boxes, scores in (g.outputs, g.outputs[::-1]) if len(g.outputs) == 2 else ():
        if scores.rank == 3 and boxes.shape == (batch, scores.shape[2], 4):
            rows = Tensor(g, (None, 6), np.dtype("float32"), name="deploy.rows")
            counts = Tensor(g, (batch,), np.dtype("int32"), name="deploy.counts")
            nms = Composite("nms", [boxes, scores], [rows, counts], {"suppression": suppression})
            g.composites.append(nms)
            return nms
    raise _raw_outputs(g)


def _frame(
    tensors: list[Tensor], roles: dict[str, Role], has_priors: bool
) -> Literal["picture", "canvas", "fractions"]:
    """Boxes can be in the picture's own pixels only if the graph was told the picture's size."""
    read = {x.name for node in ancestors(tensors, lambda x: x.producer) for x in node.inputs}
    if any(role not in ("pixels", "resized_size") for name, role in roles.items() if name in read):
        return "picture"
    return "fractions" if has_priors and "resized_size" not in map(roles.get, read) else "canvas"


def _spans_canvas(tensors: list[Tensor], roles: dict[str, Role]) -> bool:
    """Whether something read from the pixels is multiplied by a size that the graph is told."""
    sources: dict[str, set[Role]] = {name: {role} for name, role in roles.items()}
    for node in ancestors(tensors, lambda x: x.producer):
        read = [sources.get(x.name, set()) for x in node.inputs]
        has_size = any("pixels" not in x and x & {"resized_size", "picture_size"} for x in read)
        if node.op == "Mul" and has_size and any("pixels" in x for x in read):
            return True
        passed: set[Role] = set() if node.op == "Shape" else set().union(*read)
        sources |= {x.name: passed for x in node.outputs}
    return False


def _without_background(labels: list[str], readout: DetectionReadout) -> list[str]:
    spare = len(labels) - (readout.classes or 0)
    if spare > 0 and readout.first_class:
        return labels[1:] if spare == 1 or _is_background(labels[0]) else labels
    if spare == 1 and (readout.background_is_last or _is_background(labels[-1])):
        return labels[:-1]
    return labels


def _is_background(name: str) -> bool:
    return name.strip("_").lower() == "background"


READER = Reader(_read, _has_nms, _without_background, is_built_in=True)
