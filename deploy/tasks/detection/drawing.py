"""Boxes on a picture."""

from collections.abc import Sequence

import numpy as np

from deploy.media.drawing import Sheet
from deploy.media.pictures import Pixels


def draw_boxes(
    pixels: Pixels,
    boxes: np.ndarray,
    class_ids: np.ndarray,
    names: Sequence[str],
    scores: np.ndarray,
) -> Pixels:
    sheet = Sheet(pixels.copy())
    inside = boxes.clip(0, [sheet.width - 1, sheet.height - 1] * 2).astype(int)
    # The best is drawn last, on top.
    rows = list(zip(inside.tolist(), class_ids.tolist(), names, scores, strict=True))[::-1]
    for (x1, y1, x2, y2), class_id, _, _ in rows:
        sheet.frame(x1, y1, max(x1, x2), max(y1, y2), class_id)
    for (x1, y1, _, _), class_id, name, score in rows:
        sheet.tag(x1, y1 - sheet.tag_height, class_id, name, f"{score:.2f}")
    return sheet.pixels
