"""What a segmenter gives."""

import io
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image

from deploy.errors import InputError
from deploy.files import PathLike, replacing
from deploy.media.pictures import Picture, Pixels
from deploy.media.strips import strips
from deploy.tasks.base.result import Record, Result, names_of, rounded


@dataclass(eq=False)
class Mask(Result):
    """A class id for each pixel of the picture."""

    mask: np.ndarray
    labels: list[str] = field(default_factory=list, repr=False)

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
        from deploy.media.drawing import draw_legend
        from deploy.tasks.segmentation.drawing import tint

        pixels = self._pixels(img)
        if pixels.shape[:2] != self.mask.shape:
            raise InputError(
                f"the mask is {self.mask.shape}, but this picture is {pixels.shape[:2]}"
            )
        legend = [(x["class_id"], x["label"], f"{x['share']:.1%}") for x in self._tinted()]
        return draw_legend(tint(pixels, self.mask, self._has_background), legend)

    def colours(self) -> dict[int, str]:
        from deploy.media.drawing import css_colours

        return css_colours(row["class_id"] for row in self._tinted())

    @property
    def _has_background(self) -> bool:
        return not self.labels or "background" in self.labels[0].lower()

    def _tinted(self) -> list[Record]:
        return [row for row in self.to_list() if row["class_id"] or not self._has_background]

    def companion_files(self) -> dict[str, Callable[[Path], None]]:
        return {".mask.png": self.save_png}

    def save_png(self, path: PathLike) -> None:
        with replacing(Path(path)) as draft:
            draft.write_bytes(self.to_png())

    def to_png(self) -> bytes:
        """The class ids as a palette PNG, or as 16-bit grey past 256 classes."""
        from deploy.tasks.segmentation.drawing import palette

        fits = self.mask.max() < 256
        image = Image.fromarray(self.mask.astype(np.uint8 if fits else np.uint16, copy=False))
        if fits:
            image.putpalette(palette(256).tobytes())
        image.save(file := io.BytesIO(), "PNG")
        return file.getvalue()
