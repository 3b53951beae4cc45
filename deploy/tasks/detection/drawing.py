"""Boxes and masks on a picture."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from deploy.errors import InputError
from deploy.geometry.overlap import shared_sides
from deploy.media.drawing_style import Sheet, colour_of
from deploy.media.pictures.decoding import Pixels
from deploy.media.skeletons import draw_skeletons
from deploy.media.strips import strips
from deploy.tasks.base.result import SEEN_JOINT
from deploy.tasks.detection.masks import Patch

_MASK_OPACITY = 0.45
_TEXT_SHARE, _LEAST_TEXT = 0.4, 11  # of a line's height, and in pixels


class Figure(NamedTuple):
    """One object, as it is drawn."""

    class_id: int
    box: np.ndarray
    corners: np.ndarray | None
    patch: Patch | None
    words: str
    score: float
    overlay: Callable[[Pixels], None] | None  # of a second model
    is_text: bool = False  # its words are what is written in it


def draw_objects(
    pixels: Pixels, figures: Sequence[Figure], joints: np.ndarray | None = None
) -> Pixels:
    """The best comes first. It is drawn last, on top."""
    sheet = Sheet(pixels.copy())
    for figure in reversed(figures):
        if figure.patch:
            _tint(sheet, figure.patch, figure.class_id)
    for figure in figures:
        if figure.is_text:
            _write(sheet, figure)
    figures = [figure for figure in figures if not figure.is_text]
    label_boxes = [_outline(sheet, figure) for figure in reversed(figures)][::-1]
    for figure in reversed(figures):
        if figure.overlay:
            figure.overlay(sheet.pixels)
    if joints is not None and len(joints):
        draw_skeletons(sheet.pixels, joints[..., :2], joints[..., 2] >= SEEN_JOINT)
    _label(sheet, figures, np.reshape(label_boxes, (-1, 4)))
    return sheet.pixels


def _write(page: Sheet, figure: Figure) -> None:
    """On its upper edge, and small enough to leave both it and the line above legible."""
    corners = figure.box[[0, 1, 2, 1, 2, 3, 0, 3]] if figure.corners is None else figure.corners
    corners = np.nan_to_num(corners.reshape(4, 2))
    height = np.linalg.norm(corners[1:3] - corners[:2], axis=1).min()
    sheet = Sheet(page.pixels, int(np.clip(height * _TEXT_SHARE, _LEAST_TEXT, 2 * page.text_size)))
    sheet.line(corners, figure.class_id, is_closed=True)
    if figure.words.strip():
        sheet.tag(corners[0, 0], corners[0, 1], figure.class_id, figure.words, "", pivot=(0, 0.8))


def _outline(sheet: Sheet, figure: Figure) -> np.ndarray:
    """Gives the box at which its label belongs."""
    if figure.corners is not None:
        sheet.line(figure.corners, figure.class_id, is_closed=True)
        # The highest corner, since the upright box's corners can be far off.
        return np.tile(figure.corners[figure.corners[:, 1].argmin()], 2)
    inside = figure.box.clip(0, [sheet.width - 1, sheet.height - 1] * 2).astype(int)
    x1, y1, x2, y2 = inside.tolist()
    sheet.frame(x1, y1, max(x1, x2), max(y1, y2), figure.class_id)
    return inside


def _label(sheet: Sheet, figures: Sequence[Figure], boxes: np.ndarray) -> None:
    """The best chooses its place first. One that would cover another label everywhere gets none."""
    heads, taken = _heads(boxes), np.empty((0, 4))
    for figure, box in zip(figures, boxes, strict=True):
        tag = figure.class_id, figure.words, "" if np.isnan(figure.score) else f"{figure.score:.2f}"
        places = _places(sheet, box, sheet.tag_width(*tag))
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
