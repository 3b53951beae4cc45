"""The size to which each toolkit scales a picture, to the pixel. Pairs are height first."""

import math
from collections.abc import Callable
from typing import TypeVar

from deploy.card import Fitting, Preprocess, Size
from deploy.errors import InputError

T = TypeVar("T")

USUAL_PICTURE = 480, 640
_COARSEST_STRIDE = 256

_TO_MULTIPLE: dict[str, Callable[[float], int]] = {
    "up": math.ceil,
    "down": math.floor,
    "nearest": round,
}


def input_size(picture: Size, steps: Preprocess) -> Size:
    """The network's input for a picture."""
    if steps.size:
        return steps.size
    *margin, _ = for_tiny_picture(picture, steps)
    for fitting in (*margin, *steps.earlier, steps):
        picture = fitted(picture, fitting)
    return picture


def usual_size(steps: Preprocess) -> Size:
    """For whatever needs one size before any picture has come."""
    return input_size(USUAL_PICTURE, steps)


def at_or_above(size: Size, attempt: Callable[[Size], T]) -> T:
    """At that size, or at a rounder one if the network's stride refuses it."""
    try:
        return attempt(size)
    except InputError:
        return attempt(rounded_up(size, _COARSEST_STRIDE))


def fitted(picture: Size, fitting: Fitting) -> Size:
    """The size after scaling, and padding or cropping."""
    if fitting.size:
        return fitting.size
    if fitting.height and fitting.least_size:
        return fitting.height, _line_width(picture, fitting.height, fitting.least_size[1], fitting)
    (rows, columns), least = scaled(picture, fitting)[0], fitting.least_size or (1, 1)
    spare = bool(fitting.always_padded)
    padded = max(rows + spare, least[0]), max(columns + spare, least[1])
    return rounded_up(padded, fitting.stride or 1)


def _line_width(picture: Size, height: int, least: int, fitting: Fitting) -> int:
    """PaddleOCR rounds this down and the text's own width up, so a long line fills it."""
    width = max(1, int(height * max(least / height, picture[1] / picture[0])))
    return min(width, fitting.longest or width)


def scaled(picture: Size, fitting: Fitting) -> tuple[Size, float | None]:
    """The size before padding or cropping, and the factor if one serves for both sides."""
    canvas = fitting.size
    if canvas and (fitting.fit == "stretch" or fitting.crop_from):
        return fitting.crop_from or canvas, None
    if fitting.height:
        columns = math.ceil(fitting.height * (picture[1] / picture[0]))
        if (multiple := fitting.multiple) > 1:
            columns = math.ceil(picture[1] * fitting.height / picture[0] / multiple) * multiple
        if canvas or fitting.least_size:
            columns = min(columns, fitted(picture, fitting)[1])
        return (fitting.height, columns), None
    if canvas and fitting.fit == "warp":
        spanning = canvas[1] / (picture[1] if fitting.warp_spans == "width" else max(picture))
        return _sides(picture, spanning, fitting), spanning
    factor = _own_factor(picture, fitting)
    if canvas is None:
        return _sides(picture, factor or 1, fitting), factor or 1

    to_canvas = canvas[0] / picture[0], canvas[1] / picture[1]
    if fitting.fit == "crop":
        factor = max(factor or 0, *to_canvas)
        return _sides(picture, factor, fitting), factor
    if factor:
        rows, columns = _sides(picture, factor, fitting)
        if rows <= canvas[0] and columns <= canvas[1]:
            return (rows, columns), factor
    factor = min(factor or math.inf, *to_canvas)
    rows, columns = _sides(picture, factor, fitting)
    return (min(rows, canvas[0]), min(columns, canvas[1])), factor


def _own_factor(picture: Size, fitting: Fitting) -> float | None:
    """What the toolkit would scale by, if there were no canvas to fit. None: it has no rule."""
    short, long = sorted(picture)
    factor = fitting.short_side / short if fitting.short_side else None
    if fitting.long_side and fitting.rounding == "short_down":
        if factor is None or factor * long > fitting.long_side:
            factor = max(1, int(fitting.long_side / long * short)) / short
    elif fitting.long_side and (factor is None or round(factor * long) > fitting.long_side):
        factor = fitting.long_side / long
    if fitting.within:
        factor = min(fitting.within[0] / picture[0], fitting.within[1] / picture[1])
    if fitting.only:
        return (min if fitting.only == "shrink" else max)(factor or 1, 1)
    return factor


def _sides(picture: Size, factor: float, fitting: Fitting) -> Size:
    whole = int if fitting.rounding == "down" else round
    steps = _TO_MULTIPLE[fitting.to_multiple]
    sides = [whole(side * factor) for side in picture]
    if fitting.rounding == "torchvision":
        sides = [min(sides) * side // min(picture) for side in picture]
    if fitting.longest and (longest := max(sides)) > fitting.longest:
        sides = [whole(side * (fitting.longest / longest)) for side in sides]
    rows, columns = (max(1, steps(side / fitting.multiple)) * fitting.multiple for side in sides)
    return rows, columns


def rounded_up(size: Size, multiple: int) -> Size:
    rows, columns = (math.ceil(side / multiple) * multiple for side in size)
    return rows, columns


def for_tiny_picture(picture: Size, fitting: Fitting) -> list[Fitting]:
    """The fitting, after the black margin that PaddleOCR gives a picture of a few pixels."""
    least = fitting.tiny_side
    if least is None or sum(picture) >= 2 * least:
        return [fitting]
    size = max(picture[0], least), max(picture[1], least)
    return [Fitting(size=size, fit="pad", only="shrink"), fitting]
