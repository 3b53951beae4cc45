"""Boxes, masks and captions on a picture."""

import colorsys
import logging
import os
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from deploy.media.pictures import Pixels

log = logging.getLogger(__name__)

Colour = tuple[int, int, int]  # red, green, blue
Font = ImageFont.FreeTypeFont | ImageFont.ImageFont

# Pillow's own font has only ASCII. It looks these up in the system's font folders.
_WIDE_FONTS = (
    "NotoSansCJK-Regular.ttc", "wqy-microhei.ttc", "wqy-zenhei.ttc", "DroidSansFallbackFull.ttf",
    "msyh.ttc", "PingFang.ttc", "Arial Unicode.ttf", "DejaVuSans.ttf", "arial.ttf",
)  # fmt: skip
_MASK_OPACITY = 0.55


def colour_of(class_id: int) -> Colour:
    """Hues a golden angle apart, so that neighbouring classes never look alike."""
    hue, value = (0.58 + class_id * 0.618034) % 1, (1.0, 0.8, 0.9)[class_id % 3]
    red, green, blue = (round(255 * part) for part in colorsys.hsv_to_rgb(hue, 0.8, value))
    return red, green, blue


def palette(classes: int) -> Pixels:
    """A colour for each class of a mask, with black for class 0."""
    return np.array([(0, 0, 0), *map(colour_of, range(1, classes))], np.uint8)


@cache
def _font(name: str | None, size: int) -> Font | None:
    try:
        return ImageFont.truetype(name, size) if name else ImageFont.load_default(size)
    except OSError:
        return None


def _can_draw(font: Font, text: str) -> bool:
    missing = bytes(font.getmask("\U0010ffff"))
    return all(bytes(font.getmask(letter)) != missing for letter in text if not letter.isspace())


@cache
def _font_for(name: str, size: int) -> Font | None:
    for choice in (os.environ.get("DEPLOY_FONT"), None, *_WIDE_FONTS):
        if (font := _font(choice, size)) and _can_draw(font, name):
            return font
    return None


@cache
def _warn_of_font() -> None:
    log.warning(
        "No installed font can draw some labels, so their class numbers are drawn. Install one "
        "(Debian: fonts-wqy-microhei), or name a font file in DEPLOY_FONT."
    )


class _Canvas:
    def __init__(self, pixels: Pixels) -> None:
        self.image = Image.fromarray(pixels[..., ::-1])
        self.pen = ImageDraw.Draw(self.image)
        self.text_size = max(13, sum(self.image.size) // 80)
        self.tag_height = round(self.text_size * 1.35)

    def tag(self, x: float, y: float, class_id: int, name: str, figure: str) -> None:
        """A label on its class's colour, moved inside the picture if need be."""
        font = _font_for(name, self.text_size)
        if font is None:
            _warn_of_font()
            name, font = f"class {class_id}", _font(None, self.text_size)
        text, fill = " ".join([*name.split(), figure]), colour_of(class_id)
        width = self.pen.textlength(text, font) + self.text_size / 2
        x = max(0, min(x, self.image.width - width))
        y = max(0, min(y, self.image.height - self.tag_height))
        self.pen.rectangle((x, y, x + width, y + self.tag_height), fill)
        ink = "black" if np.dot(fill, (0.299, 0.587, 0.114)) > 135 else "white"
        self.pen.text((x + width / 2, y + self.tag_height / 2), text, ink, font, anchor="mm")

    def pixels(self) -> Pixels:
        return np.asarray(self.image)[..., ::-1].copy()


def draw_boxes(
    pixels: Pixels,
    boxes: NDArray[Any],
    class_ids: NDArray[Any],
    names: Sequence[str],
    scores: NDArray[Any],
) -> Pixels:
    canvas = _Canvas(pixels)
    inside = boxes.clip(0, np.tile(np.subtract(canvas.image.size, 1), 2))
    # The best is drawn last, on top.
    rows = list(zip(inside.tolist(), class_ids.tolist(), names, scores, strict=True))[::-1]
    for (x1, y1, x2, y2), class_id, _, _ in rows:
        corners = x1, y1, max(x1, x2), max(y1, y2)
        canvas.pen.rectangle(
            corners, outline=colour_of(class_id), width=max(2, canvas.text_size // 7)
        )
    for (x1, y1, _, _), class_id, name, score in rows:
        canvas.tag(x1, y1 - canvas.tag_height, class_id, name, f"{score:.2f}")
    return canvas.pixels()


def draw_legend(pixels: Pixels, entries: Iterable[tuple[int, str, str]]) -> Pixels:
    """A column of (class, name, figure) at the top left, as far as it fits."""
    canvas = _Canvas(pixels)
    tops = range(4, max(5, canvas.image.height - canvas.tag_height), canvas.tag_height + 3)
    for top, entry in zip(tops, entries, strict=False):
        canvas.tag(4, top, *entry)
    return canvas.pixels()


def tint(pixels: Pixels, mask: NDArray[Any], spare_class_0: bool) -> Pixels:
    colours = np.array([colour_of(i)[::-1] for i in range(int(mask.max()) + 1)], np.float32)
    blend = (pixels * (1 - _MASK_OPACITY) + colours[mask] * _MASK_OPACITY).astype(np.uint8)
    return np.where(mask[..., None] == 0, pixels, blend) if spare_class_0 else blend
