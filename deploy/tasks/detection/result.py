"""What a detector gives."""

from collections import Counter
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deploy.card import Size
from deploy.card.selection import Vocabulary
from deploy.errors import InputError
from deploy.geometry.placement import Placement
from deploy.media.pictures.decoding import Picture, Pixels
from deploy.support.extras import require_package
from deploy.support.wording import counted
from deploy.tasks.base.result import CORNERS, Listed, Record, listed_joints, rounded, shortened
from deploy.tasks.detection.masks import Flags, Patch

# What each column holds for one object.
_OPTIONAL = {"corners": (4, 2), "tracker_id": (), "then": (), "keypoints": ("any", 3)}
_ROW_SHAPES: dict[str, tuple[int | str, ...]] = {
    "xyxy": (4,),
    "confidence": (),
    "class_id": (),
    **_OPTIONAL,
}


class _MaskColumn:
    """n × height × width. Until it is read, the masks are kept in far less memory."""

    def __get__(self, found: "Detections", kind: type) -> Any:
        if found is None:
            return self
        if found._masks is not None and found._masks.dtype == object:
            whole = np.zeros((len(found), *found._picture), np.bool_)
            for flags, patch in zip(whole, found._masks, strict=True):
                flags[patch.window] = patch.flags
            found._masks = whole
        return found._masks

    def __set__(self, found: "Detections", masks: Any) -> None:
        is_given = masks is not None and masks is not self  # it is its own field's default
        if is_given:
            found._check("mask", np.shape(masks), ("any", "any"))
        found._masks = np.asarray(masks, bool) if is_given else None


_MASK_COLUMN: Any = _MaskColumn()


def _of_no_rows(column: Any, row: tuple[Any, ...]) -> tuple[int, ...]:
    """An empty list stands for any column."""
    return np.shape(column)[1:] or tuple(0 if side == "any" else side for side in row)


@dataclass(eq=False, repr=False)
class Detections(Listed):
    """Parallel arrays, best first. Index it as you would one of them.

    Only some models, or later steps, fill `mask`, `corners`, `keypoints`, `tracker_id` and `then`.
    """

    xyxy: NDArray[np.float32]
    confidence: NDArray[np.float32]
    class_id: NDArray[np.int64]
    names: list[str]
    mask: Flags | None = field(default=_MASK_COLUMN)
    corners: NDArray[np.float32] | None = None
    tracker_id: NDArray[np.int64] | None = None
    then: np.ndarray | Any = None  # a second model's results; None only outside a chain
    keypoints: NDArray[np.float32] | None = None  # n × joints × (x, y, confidence)

    _columns = ("label", "class_id", "score", *CORNERS)

    def __post_init__(self) -> None:
        self._masks: np.ndarray | None  # the array, or a patch for each row
        self._picture: Size = (0, 0)
        for name, row in _ROW_SHAPES.items():
            if (column := getattr(self, name)) is not None or name not in _OPTIONAL:
                self._check(name, np.shape(column), row)

    def _summary(self) -> str:
        kinds = [f"{count} {name}" for name, count in Counter(self.names).most_common()]
        return f"{counted(len(self), 'object')}: {shortened(kinds)}" if kinds else "no objects"

    def _check(self, name: str, shape: tuple[int, ...], row: tuple[int | str, ...]) -> None:
        wanted = (len(self.names), *row)
        fits = len(shape) == len(wanted) and all(
            a in (b, "any") for a, b in zip(wanted, shape, strict=True)
        )
        if not (fits or shape == (0,) == wanted[:1]):
            sides = ", ".join(map(str, wanted))
            raise InputError(f"{name} has the shape {shape}, but {wanted[0]} names need ({sides})")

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
        if not parts:
            raise InputError("there is nothing to join")
        columns: dict[str, Any] = {"names": [name for part in parts for name in part.names]}
        for name, row in _ROW_SHAPES.items():
            given = [x for part in parts if (x := getattr(part, name)) is not None]
            if given and sum(map(len, given)) != len(columns["names"]):
                raise InputError(f"to be joined, all need {name}, or none")
            if given:
                shapes = {np.shape(x)[1:] for x in given if len(x)} or {_of_no_rows(given[0], row)}
                if len(shapes) > 1:
                    raise InputError(f"to be joined, all need {name} of one shape")
                columns[name] = np.concatenate(
                    [np.reshape(x, (len(x), *min(shapes))) for x in given]
                )
        for name in ("bits", "frame", "model_id", "_kept"):
            if all(getattr(part, name) == getattr(parts[0], name) for part in parts):
                columns[name] = getattr(parts[0], name)
        whole = cls(**columns, vocabulary=Vocabulary.joined(part.vocabulary for part in parts))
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
        windows = self.windows((pixels.shape[0], pixels.shape[1]))
        return [pixels[y1:y2, x1:x2].copy() for x1, y1, x2, y2 in windows]

    def windows(self, picture: Size) -> list[list[int]]:
        """The corners of the crops."""
        boxes = np.nan_to_num(self.xyxy.reshape(-1, 4)).clip(0, picture[::-1] * 2)
        near, far = np.floor(boxes[:, :2]), np.ceil(boxes[:, 2:])
        far = np.where(boxes[:, 2:] > boxes[:, :2], far, near)
        return list(np.hstack([near, far]).astype(int).tolist())

    def moved(self, picture: Size, corner: Size) -> "Detections":
        """From a tile or a crop that starts at `corner`, to the whole picture."""
        found, window = copy(self), Placement.unscaled(picture, picture, corner)
        found.xyxy = window.to_picture(self.xyxy)
        if self.corners is not None:
            found.corners = window.to_picture(self.corners)
        if self.keypoints is not None:
            found.keypoints = self.keypoints + np.array([*corner[::-1], 0], np.float32)
        if (patches := self.patches) is not None:
            found.set_patches([patch.moved(picture, corner) for patch in patches], picture)
        return found

    def to_list(self) -> list[Record]:
        columns = {
            "label": self.names,
            "class_id": self.class_id.tolist(),
            "score": rounded(self.confidence, 6),
            "box": rounded(self.xyxy, 2),
        }
        if self.corners is not None:
            columns["corners"] = rounded(self.corners, 2)
        if self.keypoints is not None:
            columns["keypoints"] = listed_joints(self.keypoints[..., :2], self.keypoints[..., 2])
        if patches := self.patches:
            columns["mask"] = [patch.rle() for patch in patches]
            columns["area"] = [patch.area for patch in patches]
        if self.tracker_id is not None:
            columns["track"] = self.tracker_id.tolist()
        if self.then is not None:
            columns["then"] = [[] if each is None else each.to_list() for each in self.then]
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def to_supervision(self) -> Any:
        """As `supervision.Detections`, with the names and corners where that package has them."""
        data = {"class_name": np.array(self.names, str)}
        data |= {} if self.corners is None else {"xyxyxyxy": self.corners}
        data |= {} if self.keypoints is None else {"keypoints": self.keypoints}
        return require_package("supervision").Detections(
            self.xyxy.reshape(-1, 4),
            self.mask,
            self.confidence,
            self.class_id,
            self.tracker_id,
            data,
        )

    def arrays(self, most_values: int) -> dict[str, np.ndarray | None]:
        columns, (height, width) = super().arrays(most_values), self._picture
        if self.then is not None:
            texts = ["[]" if each is None else each.to_json() for each in self.then]
            columns["then"] = np.array(texts, object)
        if self._masks is not None:
            columns["mask"] = self.mask if len(self) * height * width <= most_values else None
        return columns

    def colours(self) -> dict[int, str]:
        from deploy.media.drawing_style import css_colours

        return css_colours(self.class_id.tolist())

    def overlay(self, pixels: Pixels) -> None:
        pixels[:] = self.draw(pixels)

    def draw(self, img: Picture) -> Pixels:
        from deploy.media.drawing_style import spoken
        from deploy.tasks.detection.drawing import Figure, draw_objects

        figures, patches = [], self.patches
        for row, class_id in enumerate(self.class_id.tolist()):
            second = None if self.then is None else self.then[row]
            is_text = second is not None and second.is_text
            words = [
                "" if self.tracker_id is None else f"#{self.tracker_id[row]}",
                "" if is_text else spoken(class_id, self.names[row]),
                "" if second is None else second.caption(),
            ]
            figure = Figure(
                class_id,
                self.xyxy[row],
                None if self.corners is None else self.corners[row],
                patches[row] if patches else None,
                " ".join(words),
                self.confidence[row],
                None if second is None else second.overlay,
                is_text,
            )
            figures.append(figure)
        return draw_objects(self._pixels(img), figures, self.keypoints)
