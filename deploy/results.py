"""What predictors return. Field names are supervision's."""

import json
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field
from numbers import Integral
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from deploy.errors import BadIndexError, InputError
from deploy.files import PathLike, replacing
from deploy.media.pictures import Picture, Pixels, decode

Record = dict[str, Any]
Listed = TypeVar("Listed", bound="_Listed")


def names_of(labels: Sequence[str], class_ids: NDArray[Any]) -> list[str]:
    """A class without a label goes by its number."""
    count = len(labels)
    return [labels[i] if 0 <= i < count else str(i) for i in class_ids.tolist()]


def _rounded(values: NDArray[Any], digits: int) -> list[Any]:
    return list(values.astype(np.float64).round(digits).tolist())


def _drawing() -> Any:
    from deploy.media import drawing  # fonts take time to load, and most runs draw nothing

    return drawing


class Result:
    bits: int | None = None  # the predictor's, so that `draw` reads a picture as it did

    def to_list(self) -> list[Record]:
        """Plain data: the entries of "results" on the command line."""
        raise NotImplementedError

    def to_json(self) -> str:
        return json.dumps(self.to_list(), ensure_ascii=False)

    def draw(self, img: Picture) -> Pixels:
        """A BGR copy of the picture, with the result on it."""
        raise NotImplementedError

    def _pixels(self, img: Picture) -> Pixels:
        return decode(img, bits=self.bits)


class _Listed(Result):
    """Parallel arrays, with a class for each row."""

    class_id: NDArray[np.int64]
    names: list[str]

    def __len__(self) -> int:
        return len(self.class_id)

    def __getitem__(self: Listed, index: Any) -> Listed:
        if isinstance(index, bool | np.bool_ | str):
            raise BadIndexError(
                f"{index!r} is no index. `names` is a list, and comparing it gives one truth "
                'value: to choose by name, use found.only("person").'
            )
        rows = np.atleast_1d(np.arange(len(self))[index])
        part = copy(self)
        for name, column in vars(self).items():
            if isinstance(column, np.ndarray):
                setattr(part, name, column[rows])
        part.names = [self.names[row] for row in rows]
        return part

    def only(self: Listed, *classes: str | int) -> Listed:
        """The rows of these classes, each given by its name or its id."""
        if odd := [each for each in classes if not isinstance(each, str | Integral)]:
            raise BadIndexError(f'give classes one by one, as in only("a", "b"), not {odd[0]!r}')
        rows = zip(self.names, self.class_id.tolist(), strict=True)
        return self[np.array([name in classes or i in classes for name, i in rows], bool)]


@dataclass(eq=False)
class Detections(_Listed):
    """Parallel arrays, best first. Index it as you would one of them."""

    xyxy: NDArray[np.float32]
    confidence: NDArray[np.float32]
    class_id: NDArray[np.int64]
    names: list[str]

    def to_list(self) -> list[Record]:
        columns = (
            self.names,
            self.class_id.tolist(),
            _rounded(self.confidence, 6),
            _rounded(self.xyxy, 2),
        )
        keys = "label", "class_id", "score", "box"
        return [dict(zip(keys, row, strict=True)) for row in zip(*columns, strict=True)]

    def draw(self, img: Picture) -> Pixels:
        return _drawing().draw_boxes(
            self._pixels(img), self.xyxy, self.class_id, self.names, self.confidence
        )


@dataclass(eq=False)
class Classes(_Listed):
    """Parallel arrays, best first. Index it as you would one of them."""

    class_id: NDArray[np.int64]
    confidence: NDArray[np.float32]
    names: list[str]

    def to_list(self) -> list[Record]:
        rows = zip(self.names, self.class_id.tolist(), _rounded(self.confidence, 6), strict=True)
        return [{"label": name, "class_id": i, "score": score} for name, i, score in rows]

    def draw(self, img: Picture) -> Pixels:
        best = [
            (row["class_id"], row["label"], f"{row['score']:.2f}") for row in self[:5].to_list()
        ]
        return _drawing().draw_legend(self._pixels(img), best)


@dataclass(eq=False)
class Mask(Result):
    """A class id for each pixel of the picture."""

    mask: NDArray[Any]
    labels: list[str] = field(default_factory=list, repr=False)

    def to_list(self) -> list[Record]:
        """The classes that occur, the largest first."""
        shares = np.bincount(self.mask.ravel()) / self.mask.size
        present = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)]
        rows = zip(
            names_of(self.labels, present),
            present.tolist(),
            _rounded(shares[present], 6),
            strict=True,
        )
        return [{"label": name, "class_id": i, "share": share} for name, i, share in rows]

    def draw(self, img: Picture) -> Pixels:
        pixels = self._pixels(img)
        if pixels.shape[:2] != self.mask.shape:
            raise InputError(
                f"the mask is {self.mask.shape}, but this picture is {pixels.shape[:2]}"
            )
        has_background = not self.labels or "background" in self.labels[0].lower()
        rows = [row for row in self.to_list() if row["class_id"] or not has_background]
        legend = [(row["class_id"], row["label"], f"{row['share']:.1%}") for row in rows]
        return _drawing().draw_legend(_drawing().tint(pixels, self.mask, has_background), legend)

    def save_png(self, path: PathLike) -> None:
        """Write the class ids as a palette PNG, or as 16-bit grey past 256 classes."""
        fits = self.mask.max() < 256
        image = Image.fromarray(self.mask.astype(np.uint8 if fits else np.uint16))
        if fits:
            image.putpalette(_drawing().palette(256).tobytes())
        with replacing(Path(path)) as draft:
            image.save(draft, "PNG")


@dataclass(eq=False)
class Embedding(Result):
    vector: NDArray[np.float32]

    def to_list(self) -> list[Record]:
        return [{"vector": self.vector.tolist()}]

    def draw(self, img: Picture) -> Pixels:
        """A vector has nothing to show, so this is the picture itself."""
        return self._pixels(img).copy()
