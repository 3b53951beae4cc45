"""A camera's lines and zones, kept in their place on a picture of any size."""

import logging
import math
from collections.abc import Callable

from deploy.card import Size
from deploy.site.schema import CameraSection, Points

log = logging.getLogger(__name__)

# From a place's name and points, and the present size, to the first size on record.
FirstSize = Callable[[str, Points, Size], Size | None]
_SAME_SHAPE = 0.02  # encoders round a side, as 1080 to 1088


class ScaledPlaces:
    def __init__(self, name: str, camera: CameraSection, first_size: FirstSize) -> None:
        self.places = camera.places()
        self.size: Size | None = None  # of the present picture
        self.expected: Size | None = None  # the size that the points are for, if of another shape
        self._name, self._stated, self._first_size = name, camera.size, first_size
        self._drawn_for: list[Size] = []

    def fit(self, size: Size) -> None:
        if not self.size:
            self._drawn_for = [
                self._stated or self._first_size(x.name, x.points.tolist(), size) or size
                for x in self.places
            ] or [self._stated or size]
            self._warn_of_stray_points()
        for place, drawn_for in zip(self.places, self._drawn_for, strict=False):
            height, width = self.size or drawn_for
            place.scale(size[1] / width, size[0] / height)
        self.size = size
        self.expected = next((x for x in self._drawn_for if not _is_alike(x, size)), None)
        if self.expected and self.places:
            log.warning(
                "%s: the picture is %d wide and %d high, but its lines and zones are for another "
                "shape, %d wide and %d high. They are stretched to fit. Check them, and give the "
                "camera's `size` as [height, width].",
                self._name,
                *size[::-1],
                *self.expected[::-1],
            )

    def _warn_of_stray_points(self) -> None:
        for place, size in zip(self.places, self._drawn_for, strict=False):
            if ((place.points < 0) | (place.points > size[::-1])).any():
                log.warning(
                    "%s: %s reaches outside the picture, which is %d wide and %d high. Points are "
                    "[x, y] in the pixels of the camera's `size`, or else of its first picture.",
                    self._name,
                    place.name,
                    *size[::-1],
                )


def _is_alike(one: Size, other: Size) -> bool:
    return math.isclose(one[0] * other[1], one[1] * other[0], rel_tol=_SAME_SHAPE)
