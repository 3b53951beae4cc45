"""Boxes and masks on a picture."""

import cv2
import numpy as np

from deploy.errors import InputError
from deploy.media.drawing import Sheet, colour_of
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
        anchors = inside[:, :2]
    else:
        for corners, class_id in zip(found.corners, class_ids, strict=True):
            sheet.line(corners, class_id, is_closed=True)
        anchors = found.corners[np.arange(len(found)), found.corners[..., 1].argmin(1)]
    for (x, y), class_id, name, score in zip(
        anchors.tolist(), class_ids, found.names, found.confidence, strict=True
    ):
        sheet.tag(x, y - sheet.tag_height, class_id, name, f"{score:.2f}")
    return sheet.pixels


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
