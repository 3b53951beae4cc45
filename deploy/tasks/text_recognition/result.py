"""One line's text, and all the lines of a picture."""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from deploy.media.pictures.decoding import Picture, Pixels
from deploy.support.wording import counted
from deploy.tasks.base.result import CORNERS, Record, Result, shortened
from deploy.tasks.detection.result import Detections

_MOST_SHOWN = 40  # characters, in a result's one line


def _quoted(text: str) -> str:
    return repr(text if len(text) <= _MOST_SHOWN else f"{text[:_MOST_SHOWN]}…")


@dataclass(eq=False, repr=False)
class Text(Result):
    text: str
    confidence: float  # the mean of its characters'
    # For each step along the line: the best class, and its probability.
    _steps: tuple[np.ndarray, np.ndarray] | None = field(default=None, kw_only=True)

    is_text = True

    def to_list(self) -> list[Record]:
        return [{"text": self.text, "score": round(self.confidence, 6)}]

    def arrays(self, most_values: int) -> dict[str, np.ndarray | None]:
        return {
            "text": np.array([self.text], object),
            "confidence": np.array([self.confidence], "f"),
        }

    def caption(self) -> str:
        return self.text

    def draw(self, img: Picture) -> Pixels:
        """With the text on a strip below the line."""
        from deploy.media.drawing_style import Sheet

        pixels = self._pixels(img)
        sheet, tag = Sheet(pixels), (0, self.text, f"{self.confidence:.2f}")
        wider = max(sheet.tag_width(*tag) - sheet.width, 0)
        larger = np.pad(pixels, ((0, sheet.tag_height), (0, wider), (0, 0)), constant_values=255)
        Sheet(larger, sheet.text_size).tag(0, sheet.height, *tag)
        return larger

    def _summary(self) -> str:
        return f"{_quoted(self.text)} {self.confidence:.2f}"


class TextLines(Detections):
    """In reading order. `confidence` is that of each line's text."""

    corners: NDArray[np.float32]  # which every line has
    _columns = ("text", "score", *CORNERS, "corners")

    @classmethod
    def of(cls, found: Detections) -> "TextLines":
        """From a text detector's boxes, with a recogniser's result for each."""
        read = [Text("", 0) if each is None else each for each in found.then]
        lines = object.__new__(cls)
        vars(lines).update(vars(found), names=[each.text for each in read], then=None)
        lines.confidence = np.array([each.confidence for each in read], np.float32)
        return lines

    @property
    def text(self) -> list[str]:
        return self.names

    def to_list(self) -> list[Record]:
        return [
            {"text": x["label"]}
            | {k: value for k, value in x.items() if k not in ("label", "class_id")}
            for x in super().to_list()
        ]

    def draw(self, img: Picture) -> Pixels:
        read = np.array([Text(text, 0) for text in self.text], object)
        return Detections.draw(replace(self, then=read), img)

    def _summary(self) -> str:
        lines = shortened(list(map(_quoted, self.text)))
        return f"{counted(len(self), 'line')}: {lines}" if lines else "no text"
