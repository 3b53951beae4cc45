"""What a detector gives."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from deploy.card import Size
from deploy.errors import InputError
from deploy.media.pictures import Picture, Pixels
from deploy.tasks.base.result import Listed, Record, rounded
from deploy.tasks.detection.masks.patch import Flags, Patch

# What each column holds for one object.
_OPTIONAL = {"corners": (4, 2), "tracker_id": (), "then": ()}
_ROW_SHAPES: dict[str, tuple[int, ...]] = {
    "xyxy": (4,),
    "confidence": (),
    "class_id": (),
    **_OPTIONAL,
}


@dataclass(eq=False, init=False)
class Detections(Listed):
    """Parallel arrays, best first. Index it as you would one of them.

    Only some models, or later steps, fill `mask`, `corners`, `tracker_id` and `then`.
    """

    xyxy: NDArray[np.float32]
    confidence: NDArray[np.float32]
    class_id: NDArray[np.int64]
    names: list[str]

    def __init__(
        self,
        xyxy: NDArray[np.float32],
        confidence: NDArray[np.float32],
        class_id: NDArray[np.int64],
        names: list[str],
        mask: Flags | None = None,
        corners: NDArray[np.float32] | None = None,
        tracker_id: NDArray[np.int64] | None = None,
        then: np.ndarray | None = None,
    ) -> None:
        self.xyxy, self.confidence, self.class_id, self.names = xyxy, confidence, class_id, names
        self.corners, self.tracker_id = corners, tracker_id
        self.then = then  # for each, a second model's result or None
        for name, row in _ROW_SHAPES.items():
            if (column := getattr(self, name)) is not None or name not in _OPTIONAL:
                self._check(name, np.shape(column), row)
        self._masks: np.ndarray | None = None  # the array, or a patch for each row
        self._picture: Size = (0, 0)
        self.mask = mask

    def _check(self, name: str, shape: tuple[int, ...], row: tuple[int | str, ...]) -> None:
        wanted = (len(self.names), *row)
        fits = len(shape) == len(wanted) and all(
            a in (b, "any") for a, b in zip(wanted, shape, strict=True)
        )
        if not (fits or shape == (0,) == wanted[:1]):
            sides = ", ".join(map(str, wanted))
            raise InputError(f"{name} has the shape {shape}, but {wanted[0]} names need ({sides})")

    @property
    def mask(self) -> Flags | None:
        """n × height × width. Until it is read, the masks are kept in far less memory."""
        if self._masks is not None and self._masks.dtype == object:
            whole = np.zeros((len(self), *self._picture), np.bool_)
            for flags, patch in zip(whole, self._masks, strict=True):
                flags[patch.window] = patch.flags
            self._masks = whole
        return self._masks

    @mask.setter
    def mask(self, masks: Flags | None) -> None:
        self._masks = None
        if masks is not None:
            self._check("mask", np.shape(masks), ("any", "any"))
            self._masks = np.asarray(masks, bool)

    @property
    def patches(self) -> list[Patch] | None:
        """The masks, without making the whole array."""
        if self._masks is None:
            return None
        return list(self._masks if self._masks.dtype == object else map(Patch.of, self._masks))

    def set_patches(self, patches: Sequence[Patch], picture: Size) -> None:
        self._masks, self._picture = np.array(patches, object), picture

    @property
    def outline(self) -> NDArray[np.float32]:
        """x, y, x, y, … for each object: a rotated box's four corners, or else `xyxy`."""
        return self.xyxy if self.corners is None else self.corners.reshape(-1, 8)

    @classmethod
    def joined(cls, parts: Sequence["Detections"]) -> "Detections":
        """One after the other. A column that any part has, all must have."""
        columns = {name: [getattr(part, name) for part in parts] for name in _ROW_SHAPES}
        whole = cls(
            names=[name for part in parts for name in part.names],
            **{k: np.concatenate(v) for k, v in columns.items() if any(x is not None for x in v)},
        )
        if masked := [part for part in parts if part._masks is not None]:
            patches = [patch for part in masked for patch in part.patches or []]
            if len(patches) != len(whole) or len({patch.picture for patch in patches}) > 1:
                raise InputError("to be joined, all need masks, and all of one size")
            if patches:
                whole.set_patches(patches, patches[0].picture)
            else:
                whole.mask = masked[0].mask
        return whole

    def crops(self, img: Picture) -> list[Pixels]:
        """Every pixel that each box touches, as BGR copies. One off the picture has size 0."""
        pixels = self._pixels(img)
        boxes = np.nan_to_num(self.xyxy.reshape(-1, 4)).clip(0, pixels.shape[1::-1] * 2)
        near, far = np.floor(boxes[:, :2]), np.ceil(boxes[:, 2:])
        windows = np.hstack([near, np.where(boxes[:, 2:] > boxes[:, :2], far, near)]).astype(int)
        return [pixels[y1:y2, x1:x2].copy() for x1, y1, x2, y2 in windows.tolist()]

    def to_list(self) -> list[Record]:
        columns = {
            "label": self.names,
            "class_id": self.class_id.tolist(),
            "score": rounded(self.confidence, 6),
            "box": rounded(self.xyxy, 2),
        }
        if self.corners is not None:
            columns["corners"] = rounded(self.corners, 2)
        if patches := self.patches:
            columns["mask"] = [patch.rle() for patch in patches]
            columns["area"] = [patch.area for patch in patches]
        if self.tracker_id is not None:
            columns["track"] = self.tracker_id.tolist()
        if self.then is not None:
            columns["then"] = [[] if each is None else each.to_list() for each in self.then]
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def arrays(self, most_values: int) -> dict[str, np.ndarray | None]:
        columns, (height, width) = super().arrays(most_values), self._picture
        if self._masks is not None:
            columns["mask"] = self.mask if len(self) * height * width <= most_values else None
        return columns

    def colours(self) -> dict[int, str]:
        from deploy.media.drawing import css_colours

        return css_colours(self.class_id.tolist())

    def draw(self, img: Picture) -> Pixels:
        from deploy.tasks.detection.drawing import draw_objects

        return draw_objects(self._pixels(img), self)
