"""What all results share. Field names are supervision's.

A result imports its drawing code when it is asked to draw: fonts take time to load.
"""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import NDArray

from deploy.card.selection import Vocabulary
from deploy.errors import BadIndexError, InputError
from deploy.media.pictures.decoding import Picture, Pixels, decode
from deploy.media.pictures.kept import Kept
from deploy.support.extras import require_package

if TYPE_CHECKING:
    from deploy.media.stream_frames import StreamFrame

Record = dict[str, Any]
Self = TypeVar("Self", bound="Listed")

SEEN_JOINT = 0.5  # the confidence from which a keypoint counts as visible
CORNERS = ("x1", "y1", "x2", "y2")
_MOST_NAMED = 3


def names_of(labels: Sequence[str], class_ids: np.ndarray) -> list[str]:
    """A class without a label goes by its number."""
    count = len(labels)
    return [labels[i] if 0 <= i < count else str(i) for i in class_ids.tolist()]


def rounded(values: np.ndarray, digits: int) -> list[Any]:
    return list(values.astype(np.float64).round(digits).tolist())


def listed_joints(xy: np.ndarray, confidence: np.ndarray) -> list[list[list[float]]]:
    return [
        [[*point, score] for point, score in zip(points, scores, strict=True)]
        for points, scores in zip(rounded(xy, 2), rounded(confidence, 6), strict=True)
    ]


def shortened(parts: Sequence[str]) -> str:
    more = len(parts) - _MOST_NAMED
    return ", ".join(parts[:_MOST_NAMED]) + f" and {more} more" * (more > 0)


def flattened(entry: Record) -> Record:
    """As a row of a table."""
    row: Record = {}
    for key, value in entry.items():
        row |= dict(zip(CORNERS, value, strict=True)) if key == "box" else {key: value}
    return row


@dataclass(eq=False, repr=False, kw_only=True)
class Result:
    # The predictor's: `draw` reads a picture as it did, and `only` knows its classes.
    bits: int | None = None
    vocabulary: Vocabulary | None = None
    frame: "StreamFrame | Any" = None  # None only outside a stream, so types need not rule that out
    model_id: str | None = None
    _kept: Kept | None = None  # its picture, outside a stream

    _columns: ClassVar[tuple[str, ...]] = ()  # of a table with no rows
    _is_drawn: ClassVar[bool] = True
    is_text: ClassVar[bool] = False  # as the second step of a chain, its caption is the whole label

    def __repr__(self) -> str:
        return f"{type(self).__name__}({' '.join(self._summary().split())})"

    def _summary(self) -> str:
        return shortened([str(entry) for entry in self.to_list()])

    def _repr_png_(self) -> bytes | None:
        from deploy.tasks.base.display import png_of

        return None if (picture := self._shown()) is None else png_of(self.draw(picture))

    def _repr_html_(self) -> str | None:
        from deploy.tasks.base.display import html_table

        return html_table(repr(self), self._rows()) if self._shown() is None else None

    def _shown(self) -> Picture | None:
        with suppress(InputError):
            return self._own_picture() if self._is_drawn else None
        return None

    def _own_picture(self) -> Picture:
        if self.frame:  # through a copy, since a frame keeps the pixels that it is asked for
            return copy(self.frame).image
        if self._kept is None:
            raise InputError("this result does not know its picture")
        return self._kept.get()

    def _rows(self) -> list[Record]:
        return list(map(flattened, self.to_list()))

    def to_pandas(self) -> Any:
        """A `pandas.DataFrame` of `to_list()`, in which a box has four columns."""
        rows = self._rows()
        return require_package("pandas").DataFrame(rows, columns=None if rows else self._columns)

    def to_list(self) -> list[Record]:
        """Plain data: the entries of "results" on the command line."""
        raise NotImplementedError

    def to_json(self) -> str:
        return json.dumps(self.to_list(), ensure_ascii=False)

    def draw(self, img: Picture) -> Pixels:
        """A BGR copy of the picture, with the result on it."""
        raise NotImplementedError

    def companion_files(self) -> dict[str, Callable[[Path], None]]:
        """What is saved beside a drawing: for each suffix, what writes it."""
        return {}

    def arrays(self, most_values: int) -> dict[str, np.ndarray | None]:
        """Its fields. One that is still to be made, and would pass the limit, is None."""
        return {name: x for name, x in vars(self).items() if isinstance(x, np.ndarray)}

    def to_png(self) -> bytes | None:
        """If it is a map of classes."""
        return None

    def colours(self) -> dict[int, str]:
        """By class, as `draw` shows them."""
        return {}

    def caption(self) -> str:
        """As the second step of a chain: what is added to its box's label."""
        return ""

    def overlay(self, pixels: Pixels) -> None:
        """As the second step of a chain: draw on the whole picture, in place."""

    def _pixels(self, img: Picture) -> Pixels:
        return decode(img, bits=self.bits)


class Listed(Result):
    """Parallel arrays, with a class for each row."""

    class_id: NDArray[np.int64]
    confidence: NDArray[np.float32]
    names: list[str]

    def __len__(self) -> int:
        return len(self.class_id)

    def __getitem__(self: Self, index: Any) -> Self:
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

    def arrays(self, most_values: int) -> dict[str, np.ndarray | None]:
        columns = {k: x for k, x in super().arrays(most_values).items() if not k.startswith("_")}
        return columns | {"names": np.array(self.names, object)}

    def only(self: Self, *classes: str | int) -> Self:
        """The rows of these classes, each given by its name or its id."""
        if odd := [each for each in classes if not isinstance(each, str | Integral)]:
            raise BadIndexError(f'give classes one by one, as in only("a", "b"), not {odd[0]!r}')
        if known := self.vocabulary:
            # Names stay names: joined models may use one id for two classes.
            named = {*self.names, *known.labels}
            classes = tuple(y for x in classes for y in ([x] if x in named else known.ids_of(x)))
        rows = zip(self.names, self.class_id.tolist(), strict=True)
        return self[np.array([name in classes or i in classes for name, i in rows], bool)]
