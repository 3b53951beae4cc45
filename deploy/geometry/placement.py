"""Where a picture lies on a canvas: the way back to the picture, and what a graph is told."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from deploy.card import Fitting, Role, Size
from deploy.geometry.scaling import fitted, scaled


class Placement(NamedTuple):
    """A point of the picture lies at point × scale − offset. Pairs are height first."""

    picture: Size
    canvas: Size
    resized: Size  # after the last resizing, and before any padding or cropping
    scale: tuple[float, float]
    offset: tuple[float, float] = (0, 0)
    factor: float = 1  # the toolkit's own, which rounding the sides did not change

    @classmethod
    def of(cls, picture: Size, fitting: Fitting) -> "Placement":
        resized, factor = scaled(picture, fitting)
        canvas = fitted(picture, fitting)
        scale = resized[0] / picture[0], resized[1] / picture[1]
        is_by_factor = fitting.resize_by_factors and fitting.multiple == 1
        if factor and (is_by_factor or fitting.fit == "warp"):
            scale = factor, factor
        top, left = (
            _offset(picture[i] * scale[i], resized[i], canvas[i], fitting) for i in range(2)
        )
        return cls(picture, canvas, resized, scale, (top, left), factor or scale[0])

    @classmethod
    def unscaled(cls, picture: Size, canvas: Size, corner: Size = (0, 0)) -> "Placement":
        """A window of the picture, such as a tile."""
        return cls(picture, canvas, picture, (1, 1), corner)

    def then(self, later: "Placement") -> "Placement":
        """Where the picture lies once this canvas is itself placed on another."""
        (y, x), (top, left) = later.scale, later.offset
        return Placement(
            self.picture,
            later.canvas,
            self.resized if later.scale == (1, 1) else later.resized,
            (self.scale[0] * y, self.scale[1] * x),
            (self.offset[0] * y + top, self.offset[1] * x + left),
            self.factor * later.factor,
        )

    @property
    def extent(self) -> Size:
        """The whole picture's size, in the canvas's pixels."""
        rows, columns = self.picture
        return max(1, round(rows * self.scale[0])), max(1, round(columns * self.scale[1]))

    @property
    def is_cropped(self) -> bool:
        rows, columns = self.extent
        return rows > self.canvas[0] or columns > self.canvas[1] or any(self.offset)

    @property
    def fills_canvas(self) -> bool:
        return self.extent == self.canvas and not any(self.offset)

    def to_picture(self, points: np.ndarray) -> NDArray[np.float32]:
        """Points or boxes: the last axis holds x, y, x, y, …"""
        pairs = (points.reshape(-1, 2) + self.offset[::-1]) / self.scale[::-1]
        return pairs.reshape(points.shape).astype(np.float32)

    def map_to_picture(self, values: np.ndarray) -> np.ndarray:
        """A map of the canvas, which may be coarser. What a crop left out becomes 0."""
        if self.fills_canvas:
            return _nearest(values, self.picture)
        values, extent = _nearest(values, self.canvas), self.extent
        if not self.is_cropped:
            return _nearest(values[: extent[0], : extent[1]], self.picture)
        for axis, side in enumerate(self.picture):
            at = np.arange(side) * extent[axis] // side - round(self.offset[axis])
            margins = [(1, 1) if each == axis else (0, 0) for each in range(2)]
            values = np.pad(values, margins).take(at + 1, axis, mode="clip")
        return values


def _offset(exact: float, resized: int, canvas: int, fitting: Fitting) -> float:
    if fitting.fit == "crop":
        spare = resized - canvas
        return round(spare / 2) if fitting.rounding == "torchvision" else spare // 2
    if fitting.fit == "warp":
        return (exact - canvas) / 2
    if fitting.centred == "letterbox":
        return -((canvas - resized) // 2)
    return resized // 2 - canvas // 2 if fitting.centred else 0


def _nearest(values: np.ndarray, size: Size) -> np.ndarray:
    return cv2.resize(values, size[::-1], interpolation=cv2.INTER_NEAREST)


def side_input(role: Role, placements: list[Placement]) -> np.ndarray:
    rows: list[tuple[float, ...]]
    match role:
        case "picture_size":
            return np.array([p.picture for p in placements], np.int32)
        case "resized_size":
            rows = [p.resized for p in placements]
        case "scale":
            rows = [p.scale for p in placements]
        case "resized_info":
            rows = [(*p.resized, p.factor) for p in placements]
        case "padded_info":
            rows = [(*p.canvas, p.factor) for p in placements]
        case _:
            rows = [(*p.picture, 1) for p in placements]
    return np.array(rows, np.float32)
