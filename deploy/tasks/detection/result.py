"""What a detector gives."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from deploy.errors import InputError
from deploy.media.pictures import Picture, Pixels
from deploy.tasks.base.result import Listed, Record, rounded

# What each column holds for one object. None stands for any length.
_OPTIONAL: dict[str, tuple[int | None, ...]] = {
    "mask": (None, None),
    "corners": (4, 2),
    "tracker_id": (),
}
_ROW_SHAPES = {"xyxy": (4,), "confidence": (), "class_id": (), **_OPTIONAL}


def _allows(wanted: int | None, side: int) -> bool:
    return wanted in (None, side)


@dataclass(eq=False)
class Detections(Listed):
    """Parallel arrays, best first. Index it as you would one of them."""

    xyxy: NDArray[np.float32]
    confidence: NDArray[np.float32]
    class_id: NDArray[np.int64]
    names: list[str]
    # Columns that only some models, or later steps, fill.
    mask: NDArray[np.bool_] | None = field(default=None, repr=False)  # n × height × width
    corners: NDArray[np.float32] | None = field(default=None, repr=False)  # of rotated boxes
    tracker_id: NDArray[np.int64] | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        count = len(self.names)
        for name, row in _ROW_SHAPES.items():
            if (column := getattr(self, name)) is None and name in _OPTIONAL:
                continue
            shape, wanted = np.shape(column), (count, *row)
            fits = len(shape) == len(wanted) and all(map(_allows, wanted, shape))
            if not (fits or shape == (0,) == (count,)):
                sides = ", ".join("any" if side is None else str(side) for side in wanted)
                raise InputError(f"{name} has the shape {shape}, but {count} names need ({sides})")

    @classmethod
    def joined(cls, parts: Sequence["Detections"]) -> "Detections":
        """One after the other. A column that any part has, all must have."""
        columns = {name: [getattr(part, name) for part in parts] for name in _ROW_SHAPES}
        return cls(
            names=[name for part in parts for name in part.names],
            **{k: np.concatenate(v) for k, v in columns.items() if any(x is not None for x in v)},
        )

    def to_list(self) -> list[Record]:
        columns = (
            self.names,
            self.class_id.tolist(),
            rounded(self.confidence, 6),
            rounded(self.xyxy, 2),
        )
        keys = "label", "class_id", "score", "box"
        return [dict(zip(keys, row, strict=True)) for row in zip(*columns, strict=True)]

    def draw(self, img: Picture) -> Pixels:
        from deploy.tasks.detection.drawing import draw_boxes

        return draw_boxes(self._pixels(img), self.xyxy, self.class_id, self.names, self.confidence)
