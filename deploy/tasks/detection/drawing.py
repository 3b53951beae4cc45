"""Boxes and masks on a picture."""

import cv2
import numpy as np

from deploy.errors import InputError
from deploy.geometry.overlap import shared_sides
from deploy.media.drawing import Sheet, colour_of, spoken
from deploy.media.pictures import Pixels
from deploy.media.strips import strips
from deploy.tasks.detection.masks.patch import Patch
from deploy.tasks.detection.result import Detections

_MASK_OPACITY = 0.45


def draw_objects(pixels: Pixels, found: Detections) -> Pixels:
    sheet, found = Sheet(pixels.copy()), found[::-1]  # the best is drawn last, on top
    class_ids = found.class_id.tolist()
    for patch, class_id in zip(found.patches or [], class_ids, strict=False):
        _tint(sheet, patch, class_id)
    inside = found.xyxy.reshape(-1, 4).clip(0, [sheet.width - 1, sheet.height - 1] * 2).astype(int)
    if found.corners is None:
        for (x1, y1, x2, y2), class_id in zip(inside.tolist(), class_ids, strict=True):
            sheet.frame(x1, y1, max(x1, x2), max(y1, y2), class_id)
    else:
        for corners, class_id in zip(found.corners, class_ids, strict=True):
            sheet.line(corners, class_id, is_closed=True)
        # A label stays at the highest corner, since the upright box's corners can be far off.
        inside = np.tile(found.corners[np.arange(len(found)), found.corners[..., 1].argmin(1)], 2)
    for second in () if found.then is None else found.then:
        if second is not None:
            second.overlay(sheet.pixels)
    _label(sheet, found[::-1], inside[::-1])
    return sheet.pixels


def _label(sheet: Sheet, found: Detections, boxes: np.ndarray) -> None:
    """The best chooses its place first. One that would cover another label everywhere gets none."""
    heads, taken = _heads(boxes), np.empty((0, 4))
    for row, class_id in enumerate(found.class_id.tolist()):
        words = [
            "" if found.tracker_id is None else f"#{found.tracker_id[row]}",
            spoken(class_id, found.names[row]),
            "" if found.then is None or found.then[row] is None else found.then[row].caption(),
        ]
        score = found.confidence[row]
        tag = class_id, " ".join(words), "" if np.isnan(score) else f"{score:.2f}"
        places = _places(sheet, boxes[row], sheet.tag_width(*tag))
        if len(free := places[_covered(places, taken) == 0]):
            taken = np.vstack([taken, best := free[_covered(free, heads).argmin()]])
            sheet.tag(best[0], best[1], *tag)


def _heads(boxes: np.ndarray) -> np.ndarray:
    """Where a face would be, in the boxes that could hold a person."""
    x1, y1, x2, y2 = boxes[boxes[:, 3] - boxes[:, 1] > 0.7 * (boxes[:, 2] - boxes[:, 0])].T
    inset = (x2 - x1) * 0.15
    return np.column_stack([x1 + inset, y1, x2 - inset, y1 + (y2 - y1) * 0.3])


def _places(sheet: Sheet, box: np.ndarray, width: int) -> np.ndarray:
    """For a label, the likeliest first: above the box, inside its foot, below it, and across it."""
    (x1, y1, x2, y2), height = box, sheet.tag_height
    tops = y1 - height, y2 + 1 - height, y2 + 1, (y1 + y2 - height) // 2
    corners = np.array([(x, y) for y in tops for x in (x1, x2 + 1 - width)])
    corners = np.minimum(corners, (sheet.width - width, sheet.height - height)).clip(0)
    return np.hstack([corners, corners + np.array([width, height])])


def _covered(places: np.ndarray, others: np.ndarray) -> np.ndarray:
    return shared_sides(places[:, None], others).clip(0).prod(2).sum(1)


def _tint(sheet: Sheet, patch: Patch, class_id: int) -> None:
    """With an outline, which parts neighbours of one class."""
    if patch.picture != (sheet.height, sheet.width):
        raise InputError(
            f"the masks are {patch.picture}, but this picture is {sheet.pixels.shape[:2]}"
        )
    place, flags = sheet.pixels[patch.window], patch.flags.view(np.uint8)
    if not flags.size:
        return
    colour = colour_of(class_id)[::-1]
    blend = np.column_stack([np.eye(3) * (1 - _MASK_OPACITY), np.multiply(colour, _MASK_OPACITY)])
    for rows in strips(*flags.shape):
        cv2.copyTo(cv2.transform(place[rows], blend), flags[rows], place[rows])
    outlines, _ = cv2.findContours(flags, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    cv2.drawContours(place, outlines, -1, colour, sheet.line_width // 2)
