"""Colours, and captions on a picture."""

import colorsys
import logging
import os
import unicodedata
from collections.abc import Iterable
from functools import cache, lru_cache

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from deploy.media.pictures.decoding import Pixels

log = logging.getLogger(__name__)

Rgb = tuple[int, int, int]  # red, green, blue
Font = ImageFont.FreeTypeFont | ImageFont.ImageFont

_FURTHEST = 2**20  # OpenCV draws in whole numbers of a fixed size
_LARGEST_TEXT = 400  # or a strip of a picture would ask for letters of gigabytes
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


def colour_of(class_id: int) -> Rgb:
    """Hues a golden angle apart, so that neighbouring classes never look alike."""
    hue, value = (0.58 + class_id * 0.618034) % 1, (1.0, 0.8, 0.9)[class_id % 3]
    red, green, blue = (round(255 * part) for part in colorsys.hsv_to_rgb(hue, 0.8, value))
    return red, green, blue


def css_colours(class_ids: Iterable[int]) -> dict[int, str]:
    return {class_id: f"#{bytes(colour_of(class_id)).hex()}" for class_id in class_ids}


@lru_cache(256)
def _font(name: str | None, size: int) -> Font | None:
    try:
        return ImageFont.truetype(name, size) if name else ImageFont.load_default(size)
    except OSError:
        return None


def _can_draw(font: Font, text: str) -> bool:
    missing, letters = bytes(font.getmask("\U0010ffff")), set("".join(text.split()))
    return all(bytes(font.getmask(letter)) != missing for letter in letters)


@lru_cache(1024)
def _font_for(name: str, size: int) -> Font | None:
    # Noto has a font for each script, under the word with which Unicode's names begin.
    scripts = dict.fromkeys(unicodedata.name(x, "").partition(" ")[0].title() for x in name)
    noto = (f"NotoSans{script}-Regular.ttf" for script in scripts)
    for choice in (os.environ.get("DEPLOY_FONT"), None, *_WIDE_FONTS, *noto):
        if (font := _font(choice, size)) and _can_draw(font, name):
            return font
    return None


@cache
def _warn_of_font() -> None:
    log.warning(
        "No installed font can draw some labels, so their class numbers are drawn. Install one "
        "(Debian: fonts-wqy-microhei or fonts-noto-core), or name a font file in DEPLOY_FONT."
    )


def _whole(points: np.ndarray) -> np.ndarray:
    return np.nan_to_num(points).clip(-_FURTHEST, _FURTHEST).round().astype(np.int32)


class Sheet:
    """It draws on the BGR pixels that it is given."""

    def __init__(self, pixels: Pixels, text_size: int | None = None) -> None:
        self.pixels, (self.height, self.width) = pixels, pixels.shape[:2]
        self.text_size = text_size or max(13, min((self.height + self.width) // 80, _LARGEST_TEXT))
        self.tag_height, self.line_width = round(self.text_size * 1.35), max(2, self.text_size // 7)

    def frame(self, x1: int, y1: int, x2: int, y2: int, class_id: int) -> None:
        """Inside these corners, which are pixels of the picture."""
        box, line = self.pixels[y1 : y2 + 1, x1 : x2 + 1], self.line_width
        box[:line] = box[-line:] = box[:, :line] = box[:, -line:] = colour_of(class_id)[::-1]

    def line(self, points: np.ndarray, class_id: int, is_closed: bool = False) -> None:
        """Through points of x, y, which may lie outside the picture."""
        path, colour = _whole(points), colour_of(class_id)[::-1]
        cv2.polylines(self.pixels, [path], is_closed, colour, self.line_width, cv2.LINE_AA)

    def dot(self, point: np.ndarray, class_id: int) -> None:
        centre, radius = _whole(point).tolist(), 2 * self.line_width
        cv2.circle(self.pixels, centre, radius + 1, (255, 255, 255), cv2.FILLED, cv2.LINE_AA)
        cv2.circle(self.pixels, centre, radius, colour_of(class_id)[::-1], cv2.FILLED, cv2.LINE_AA)

    def tag_width(self, class_id: int, name: str, figure: str) -> int:
        text, font = self._text(class_id, name, figure)
        return round(font.getlength(text) + self.text_size / 2)

    def _text(self, class_id: int, name: str, figure: str) -> tuple[str, Font]:
        font = _font_for(name, self.text_size)
        if font is None:
            _warn_of_font()
            name, font = f"class {class_id}", _font(None, self.text_size)
        assert font
        return " ".join(name.split()) + (figure and f": {figure}"), font

    def tag(
        self,
        x: float,
        y: float,
        class_id: int,
        name: str,
        figure: str,
        pivot: tuple[float, float] = (0, 0),
    ) -> None:
        """A label on its class's colour, moved inside the picture if need be.

        `pivot` is its point that lies at x, y, in shares of its sides.
        """
        (text, font), fill = self._text(class_id, name, figure), colour_of(class_id)
        width = self.tag_width(class_id, name, figure)
        x, y = x - pivot[0] * width, y - pivot[1] * self.tag_height
        left = int(max(0, min(x, self.width - width)))
        top = int(max(0, min(y, self.height - self.tag_height)))
        place = self.pixels[top : top + self.tag_height, left : left + width]
        patch = Image.new("RGB", place.shape[1::-1], fill)
        ink = "black" if np.dot(fill, (0.299, 0.587, 0.114)) > 135 else "white"
        ImageDraw.Draw(patch).text((width / 2, self.tag_height / 2), text, ink, font, anchor="mm")
        place[:] = np.asarray(patch)[..., ::-1]


def draw_legend(pixels: Pixels, entries: Iterable[tuple[int, str, str]]) -> Pixels:
    """A column of (class, name, figure) at the top left, as far as it fits. In place."""
    sheet = Sheet(pixels)
    tops = range(4, max(5, sheet.height - sheet.tag_height), sheet.tag_height + 3)
    for top, (class_id, name, figure) in zip(tops, entries, strict=False):
        sheet.tag(4, top, class_id, spoken(class_id, name), figure)
    return pixels


def spoken(class_id: int, name: str) -> str:
    """A bare number would read as a part of the figure beside it."""
    return f"class {name}" if name == str(class_id) else name
