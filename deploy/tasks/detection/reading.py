"""From the last stage's tensors to the objects on a picture."""

from collections.abc import Callable, Iterable

import numpy as np

from deploy.backend.runtime.inputs import as_told
from deploy.backend.stages.base import Tensors
from deploy.card import Card
from deploy.card.readouts import DetectionReadout, Extras, Pasting
from deploy.geometry import polygons
from deploy.geometry.detector_outputs import Rows
from deploy.geometry.placement import Placement
from deploy.tasks.base.result import names_of
from deploy.tasks.detection.masks import Patch, from_prototypes, paste
from deploy.tasks.detection.result import Detections

Masks = Callable[[np.ndarray], Iterable[Patch]]  # of the rows that it is given


def read_detections(
    tensors: Tensors, picture: int, card: Card, placement: Placement, threshold: float
) -> Detections:
    readout, own = card.readout, {}
    assert isinstance(readout, DetectionReadout)
    if extras := readout.extras:
        own[extras.tensor] = tensors[extras.tensor][_span(tensors[readout.tensors[1]], picture)]
        own |= {extras.prototypes: tensors[extras.prototypes][picture]} if extras.prototypes else {}
    rows = rows_in(tensors, readout, picture)
    masks = masks_in(tensors, card, placement, readout.masks)
    return detections_from(rows, card, placement, threshold, masks, own)


def _span(counts: np.ndarray, picture: int) -> slice:
    start = int(counts[:picture].sum())
    return slice(start, start + counts[picture])


def rows_in(tensors: Tensors, readout: DetectionReadout, picture: int) -> Rows:
    first, *others = (tensors[name] for name in readout.tensors)
    if readout.values == "columns":
        return Rows(first, others[0], np.zeros((len(first), 4), np.float32))
    table = first[picture] if first.ndim == 3 else first
    rows = Rows.unpack(table, readout.values == "box_first_rows")
    return rows.pick(_span(others[0], picture)) if others else rows


def masks_in(
    tensors: Tensors, card: Card, placement: Placement, pasting: Pasting | None
) -> Masks | None:
    readout = card.readout
    assert isinstance(readout, DetectionReadout)
    if not pasting:
        return None
    is_on_canvas = readout.boxes_in != "picture" or as_told(placement, card) is not placement
    return lambda rows: paste(pasting, tensors, rows, placement, is_on_canvas)


def detections_from(
    rows: Rows,
    card: Card,
    placement: Placement,
    threshold: float,
    masks: Masks | None = None,
    extras: Tensors | None = None,
) -> Detections:
    """A graph's rows, as they lie on the picture. `extras` are this picture's alone."""
    readout = card.readout
    assert isinstance(readout, DetectionReadout)
    class_id, score = rows.class_id.astype(np.int64) - readout.first_class, rows.confidence
    # R-CNN marks dummy and empty boxes with class −1 or score 0.
    kept = ((class_id >= 0) & (score >= threshold if threshold else score > 0)).nonzero()[0]
    kept = kept if readout.keeps_order else kept[(-score[kept]).argsort(kind="stable")]
    points, is_retold = rows.xyxy[kept], as_told(placement, card) is not placement
    if readout.boxes_in == "fractions":
        points = points * np.tile(placement.canvas[::-1], points.shape[1] // 2)
    if readout.boxes_in != "picture" or is_retold:
        points = placement.to_picture(points)

    corners = points.reshape(-1, 4, 2) if points.shape[1] == 8 else None
    boxes = points if corners is None else polygons.bounds(points)
    has_padding = is_retold and not placement.fills_canvas
    is_upright = corners is None and not (readout.extras and readout.extras.values == "angle")
    if (has_padding or readout.clips) and is_upright and readout.values != "columns":
        # The graph took the padding for a part of the picture.
        far = np.array(placement.picture[::-1], np.float32)
        near = np.float32(0 if readout.clips or min(placement.offset) < 0 else -np.inf)
        is_inside = ((boxes[:, :2] < far) & (boxes[:, 2:] > near)).all(1) | readout.keeps_outside
        boxes, kept = boxes[is_inside].clip(near, np.tile(far, 2)), kept[is_inside]
    names = names_of(card.labels, class_id[kept])
    found = Detections(boxes, score[kept], class_id[kept], names, corners=corners)
    if masks:
        found.set_patches(patches := list(masks(kept)), placement.picture)
        if readout.values == "columns":
            found.xyxy = np.array([patch.xyxy for patch in patches], np.float32).reshape(-1, 4)
    if readout.extras and extras:
        return _with_extras(found, readout.extras, extras, kept, placement)
    return found


def _with_extras(
    found: Detections, extras: Extras, tensors: Tensors, rows: np.ndarray, placement: Placement
) -> Detections:
    values = tensors[extras.tensor][rows]
    match extras.values:
        case "angle":
            corners = polygons.turned(found.xyxy, values[:, 0])
            found.xyxy, found.corners = polygons.bounds(corners), corners.reshape(-1, 4, 2)
        case "keypoints" | "keypoints_xy":
            each = 3 if extras.values == "keypoints" else 2
            joints = values.reshape(len(values), values.shape[1] // each, each)
            found.keypoints = np.ones((*joints.shape[:2], 3), np.float32)
            found.keypoints[..., :each] = joints
            points = placement.to_picture(joints[..., :2])
            found.keypoints[..., :2] = points.clip(0, placement.picture[::-1])
        case "mask_logits":
            pasting = Pasting(maps=extras.tensor, steps=[], above=0)
            patches = list(paste(pasting, tensors, rows, placement, is_on_canvas=True))
            found.set_patches(patches, placement.picture)
        case "mask_weights":
            prototypes = tensors[str(extras.prototypes)]
            patches = list(from_prototypes(prototypes, values, found.xyxy, placement))
            found.set_patches(patches, placement.picture)
            return found[np.array([patch.bits.size > 0 for patch in patches], bool)]
    return found
