"""What predictors return. Field names are supervision's."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from deploy.errors import InputError
from deploy.files import PathLike, replacing
from deploy.media.pictures import Picture, Pixels, decode

Record = dict[str, Any]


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
    def to_list(self) -> list[Record]:
        """Plain data: the entries of "results" on the command line."""
        raise NotImplementedError

    def to_json(self) -> str:
        return json.dumps(self.to_list(), ensure_ascii=False)

    def draw(self, img: Picture) -> Pixels:
        """A BGR copy of the picture, with the result on it."""
        raise NotImplementedError


@dataclass(eq=False)
class Detections(Result):
    """Parallel arrays, best first. Index it as you would one of them."""

    xyxy: NDArray[np.float32]
    confidence: NDArray[np.float32]
    class_id: NDArray[np.int64]
    names: list[str]

    def __len__(self) -> int:
        return len(self.class_id)

    def __getitem__(self, index: Any) -> "Detections":
        rows = np.atleast_1d(np.arange(len(self))[index])
        names = [self.names[row] for row in rows]
        return Detections(self.xyxy[rows], self.confidence[rows], self.class_id[rows], names)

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
            decode(img), self.xyxy, self.class_id, self.names, self.confidence
        )


@dataclass(eq=False)
class Classes(Result):
    """Parallel arrays, best first. Index it as you would one of them."""

    class_id: NDArray[np.int64]
    confidence: NDArray[np.float32]
    names: list[str]

    def __len__(self) -> int:
        return len(self.class_id)

    def __getitem__(self, index: Any) -> "Classes":
        rows = np.atleast_1d(np.arange(len(self))[index])
        return Classes(
            self.class_id[rows], self.confidence[rows], [self.names[row] for row in rows]
        )

    def to_list(self) -> list[Record]:
        rows = zip(self.names, self.class_id.tolist(), _rounded(self.confidence, 6), strict=True)
        return [{"label": name, "class_id": i, "score": score} for name, i, score in rows]

    def draw(self, img: Picture) -> Pixels:
        best = [
            (row["class_id"], row["label"], f"{row['score']:.2f}") for row in self[:5].to_list()
        ]
        return _drawing().draw_legend(decode(img), best)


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
        pixels = decode(img)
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
        return decode(img).copy()
