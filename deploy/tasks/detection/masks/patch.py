"""One object's mask, kept as a bit for each pixel of the smallest box that holds it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deploy.card import Size

Flags = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Patch:
    picture: Size
    xyxy: tuple[int, int, int, int]  # the second corner is past the last pixel
    bits: NDArray[np.uint8]

    @classmethod
    def of(cls, flags: Flags, picture: Size | None = None, corner: Size = (0, 0)) -> "Patch":
        """`flags` are the whole picture's, or a part of `picture` that starts at `corner`."""
        picture = picture or (flags.shape[0], flags.shape[1])
        rows, columns = (np.flatnonzero(flags.any(axis)).tolist() for axis in (1, 0))
        if not rows:
            return cls(picture, (0, 0, 0, 0), np.empty((0, 0), np.uint8))
        x1, y1, x2, y2, (top, left) = columns[0], rows[0], columns[-1] + 1, rows[-1] + 1, corner
        box = left + x1, top + y1, left + x2, top + y2
        return cls(picture, box, np.packbits(flags[y1:y2, x1:x2], axis=1))

    @classmethod
    def union(cls, parts: Sequence["Patch"]) -> "Patch":
        whole = np.zeros(parts[0].picture, bool)
        for part in parts:
            whole[part.window] |= part.flags
        return cls.of(whole)

    @property
    def window(self) -> tuple[slice, slice]:
        x1, y1, x2, y2 = self.xyxy
        return slice(y1, y2), slice(x1, x2)

    @property
    def flags(self) -> Flags:
        """Of its window."""
        return np.unpackbits(self.bits, axis=1, count=self.xyxy[2] - self.xyxy[0]).view(bool)

    @property
    def area(self) -> int:
        return int(np.count_nonzero(self.flags))

    def moved(self, picture: Size, corner: Size) -> "Patch":
        """From a tile that starts at `corner` to the whole picture."""
        (x1, y1, x2, y2), (top, left) = self.xyxy, corner
        return replace(self, picture=picture, xyxy=(left + x1, top + y1, left + x2, top + y2))

    def shared_area(self, other: "Patch") -> int:
        x1, y1 = np.maximum(self.xyxy[:2], other.xyxy[:2])
        x2, y2 = np.maximum(np.minimum(self.xyxy[2:], other.xyxy[2:]), (x1, y1))
        ours, theirs = (
            x.flags[y1 - x.xyxy[1] : y2 - x.xyxy[1], x1 - x.xyxy[0] : x2 - x.xyxy[0]]
            for x in (self, other)
        )
        return int(np.count_nonzero(ours & theirs)) if ours.size and theirs.size else 0

    def rle(self) -> dict[str, Any]:
        """COCO's compressed form: the lengths of runs down the columns, as text."""
        (height, width), (x1, y1, _, _) = self.picture, self.xyxy
        column, row = np.diff(self.flags, axis=0, prepend=False, append=False).T.nonzero()
        # A run that goes on from the foot of a column to the head of the next has no edge there.
        edges, times = np.unique((x1 + column) * height + y1 + row, return_counts=True)
        runs = np.diff(np.append(edges[times == 1], height * width), prepend=0)
        return {"size": [height, width], "counts": _as_text(runs if runs[-1] else runs[:-1])}


def _as_text(runs: np.ndarray) -> str:
    """Each is told as its change from two before, in signed groups of 5 bits, the lowest first."""
    changes = np.concatenate([runs[:3], runs[3:] - runs[1:-2]])
    shifted = changes[:, None] >> np.arange(0, 35, 5)
    goes_on = (shifted > 15) | (shifted < -16)
    is_used = np.pad(goes_on[:, :-1], [(0, 0), (1, 0)], constant_values=True)
    return ((shifted & 31) + 32 * goes_on + 48)[is_used].astype(np.uint8).tobytes().decode()
