"""Colours, and captions on a picture."""

import colorsys
import logging
import os
from collections.abc import Iterable
from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from deploy.media.pictures import Pixels

log = logging.getLogger(__name__)

Colour = tuple[int, int, int]  # red, green, blue
Font = ImageFont.FreeTypeFont | ImageFont.ImageFont

# Pillow's own font has only ASCII. It looks these up in the system's font folders.
_WIDE_FONTS = (
    "NotoSansCJK-Regular.ttc",
    "wqy-microhei.ttc",
    "wqy-zenhei.ttc",
    "DroidSansFallbackFull.ttf",
    "msyh.ttc",
    "PingFang.ttc",
    "Arial Unicode.ttf",
    "DejaVuSans.ttf",
    "arial.ttf",
)


def colour_of(class_id: int) -> Colour:
    """Hues a golden angle apart, so that neighbouring classes never look alike."""
    hue, value = (0.58 + class_id * 0.618034) % 1, (1.0, 0.8, 0.9)[class_id % 3]
    red, green, blue = (round(255 * part) for part in colorsys.hsv_to_rgb(hue, 0.8, value))
    return red, green, blue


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


class Sheet:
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


def draw_legend(pixels: Pixels, entries: Iterable[tuple[int, str, str]]) -> Pixels:
    """A column of (class, name, figure) at the top left, as far as it fits."""
    sheet = Sheet(pixels)
    tops = range(4, max(5, sheet.image.height - sheet.tag_height), sheet.tag_height + 3)
    for top, entry in zip(tops, entries, strict=False):
        sheet.tag(4, top, *entry)
    return sheet.pixels()
