"""`Mask`, a segmenter's result, and its drawing."""

import io
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from deploy.errors import ConfigError, InputError
from deploy.media.drawing_style import colour_of, css_colours, draw_legend
from deploy.media.pictures.decoding import Picture, Pixels
from deploy.media.strips import strips
from deploy.support.atomic import atomic_write
from deploy.support.files import PathLike
from deploy.tasks.base.result import Record, Result, names_of, rounded, shortened
from deploy.tasks.detection.result import Detections
from deploy.tasks.segmentation.regions import regions_of

_MASK_OPACITY = 0.55


def palette(classes: int) -> Pixels:
    """A colour for each class of a mask, with black for class 0."""
    return np.array([(0, 0, 0), *map(colour_of, range(1, classes))], np.uint8)


def tint(pixels: Pixels, mask: np.ndarray, spare_class_0: bool) -> Pixels:
    """A new picture."""
    colours = np.array([colour_of(i)[::-1] for i in range(int(mask.max()) + 1)], np.uint8)
    tinted = np.empty_like(pixels)
    for rows in strips(*mask.shape):
        layer = colours.take(mask[rows], axis=0)
        if spare_class_0:
            cv2.copyTo(pixels[rows], (mask[rows] == 0).view(np.uint8), layer)
        tinted[rows] = cv2.addWeighted(pixels[rows], 1 - _MASK_OPACITY, layer, _MASK_OPACITY, 0)
    return tinted


@dataclass(eq=False, repr=False)
class Mask(Result):
    """A class id for each pixel of the picture."""

    mask: np.ndarray
    labels: list[str] = field(default_factory=list)
    # Gives the confidences. One that runs the network again is given the picture.
    _find_confidence: "Callable[[Callable[[], Picture]], np.ndarray] | None" = field(
        default=None, kw_only=True
    )

    @cached_property
    def confidence(self) -> NDArray[np.float32] | None:
        """For each pixel. None if the model gives only labels."""
        return self._find_confidence and self._find_confidence(self._own_picture)

    def regions(self, min_area: float = 0) -> Detections:
        """Each connected region of one class, of at least so many pixels, but no background."""
        if not (isinstance(min_area, Real) and min_area >= 0):
            raise ConfigError(f"min_area must be a number of pixels, not {min_area!r}")
        classes = [row["class_id"] for row in self._tinted()]
        confidence = self.confidence if classes else None
        found = regions_of(self.mask, confidence, classes, self.labels, min_area)
        for name in ("bits", "vocabulary", "frame", "model_id", "_kept"):
            setattr(found, name, getattr(self, name))
        return found

    def arrays(self, most_values: int) -> dict[str, np.ndarray | None]:
        return {"mask": self.mask}

    def _summary(self) -> str:
        shares = [f"{row['label']} {row['share']:.1%}" for row in self.to_list()]
        return "{}×{}: {}".format(*self.mask.shape, shortened(shares))

    def to_list(self) -> list[Record]:
        """The classes that occur, the largest first."""
        classes = int(self.mask.max()) + 1
        # By strips, since counting widens each pixel to 8 bytes.
        counts = (
            np.bincount(self.mask[x].ravel(), None, classes) for x in strips(*self.mask.shape)
        )
        shares = sum(counts, np.zeros(classes)) / self.mask.size
        present = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)]
        rows = zip(
            names_of(self.labels, present),
            present.tolist(),
            rounded(shares[present], 6),
            strict=True,
        )
        return [{"label": name, "class_id": i, "share": share} for name, i, share in rows]

    def draw(self, img: Picture) -> Pixels:
        pixels = self._pixels(img)
        if pixels.shape[:2] != self.mask.shape:
            raise InputError(
                f"the mask is {self.mask.shape}, but this picture is {pixels.shape[:2]}"
            )
        legend = [(x["class_id"], x["label"], f"{x['share']:.1%}") for x in self._tinted()]
        return draw_legend(tint(pixels, self.mask, self._has_background), legend)

    def colours(self) -> dict[int, str]:
        return css_colours(row["class_id"] for row in self._tinted())

    @property
    def _has_background(self) -> bool:
        return not self.labels or "background" in self.labels[0].lower()

    def _tinted(self) -> list[Record]:
        return [row for row in self.to_list() if row["class_id"] or not self._has_background]

    def companion_files(self) -> dict[str, Callable[[Path], None]]:
        return {".mask.png": self.save_png}

    def save_png(self, path: PathLike) -> None:
        with atomic_write(Path(path)) as temporary:
            temporary.write_bytes(self.to_png())

    def to_png(self) -> bytes:
        """The class ids as a palette PNG, or as 16-bit grey past 256 classes."""
        fits = self.mask.max() < 256
        image = Image.fromarray(self.mask.astype(np.uint8 if fits else np.uint16, copy=False))
        if fits:
            image.putpalette(palette(256).tobytes())
        image.save(file := io.BytesIO(), "PNG")
        return file.getvalue()
