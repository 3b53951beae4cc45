"""Put a picture on the network's canvas, as its toolkit does. Normalising is the graph's job."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from deploy.card import Preprocess, Role, Size
from deploy.media.pictures import Pixels

_OPENCV = {
    "nearest": cv2.INTER_NEAREST, "linear": cv2.INTER_LINEAR, "cubic": cv2.INTER_CUBIC,
    "area": cv2.INTER_AREA, "lanczos": cv2.INTER_LANCZOS4,
}  # fmt: skip
_PILLOW = {
    "pil_nearest": Image.Resampling.NEAREST, "pil_linear": Image.Resampling.BILINEAR,
    "pil_cubic": Image.Resampling.BICUBIC, "pil_box": Image.Resampling.BOX,
    "pil_lanczos": Image.Resampling.LANCZOS, "pil_hamming": Image.Resampling.HAMMING,
}  # fmt: skip
# A longer strip is trimmed before it is scaled for a centre crop, or it could take gigabytes.
_MOST_ELONGATED = 16


@dataclass(frozen=True)
class Placement:
    """Where a picture lies on the canvas. Pairs are height first."""

    picture: Size
    resized: Size
    scale: tuple[float, float]
    offset: tuple[int, int] = (0, 0)  # of a crop, within the resized picture


def pixel_type(steps: Preprocess) -> type[np.generic]:
    """uint8, unless the toolkit resizes floats or pads with a value between two grey levels."""
    pads_exactly = steps.fit != "pad" or all(
        v == round(v) and 0 <= v <= 255 for v in steps.pad_value
    )
    return np.uint8 if pads_exactly and not steps.resize_floats else np.float32


def placement_of(picture: Size, steps: Preprocess) -> Placement:
    (height, width), (rows, columns) = picture, steps.size
    if steps.fit == "stretch" or steps.crop_from:
        resized = steps.crop_from or steps.size
        scale = resized[0] / height, resized[1] / width
    else:
        bounds = [(steps.short_side, min(picture)), (steps.long_side, max(picture))]
        bounds += [(rows, height), (columns, width)] if steps.fit == "pad" else []
        factor = min(limit / side for limit, side in bounds if limit)
        resized = max(1, round(height * factor)), max(1, round(width * factor))
        scale = (factor, factor)
        if not (steps.resize_by_factors or steps.resize_floats):
            scale = resized[0] / height, resized[1] / width
    if steps.fit != "crop":
        return Placement(picture, resized, scale)
    return Placement(
        picture, resized, scale, ((resized[0] - rows) // 2, (resized[1] - columns) // 2)
    )


def place(picture: Pixels, canvas: NDArray[Any], steps: Preprocess) -> Placement:
    """Fill a [height, width, channels] canvas from a BGR picture."""
    placement = placement_of((picture.shape[0], picture.shape[1]), steps)
    if steps.colour == "GREY":
        picture, canvas = cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY), canvas[..., 0]

    if steps.fit == "crop":
        picture = _trimmed(picture) if steps.crop_from is None else picture
        cut = placement_of((picture.shape[0], picture.shape[1]), steps)
        (top, left), (rows, columns) = cut.offset, steps.size
        resized = _resized(picture, cut, steps, None)[top : top + rows, left : left + columns]
    else:
        is_direct = steps.fit == "stretch" and steps.colour != "RGB"
        resized = _resized(picture, placement, steps, canvas if is_direct else None)

    rows, columns = resized.shape[:2]
    if steps.colour == "RGB" and resized.dtype == canvas.dtype:
        cv2.cvtColor(resized, cv2.COLOR_BGR2RGB, canvas[:rows, :columns])
    elif resized is not canvas:
        canvas[:rows, :columns] = (
            cv2.cvtColor(resized, cv2.COLOR_BGR2RGB) if steps.colour == "RGB" else resized
        )
    if steps.fit == "pad":
        canvas[rows:], canvas[:rows, columns:] = steps.pad_value, steps.pad_value
    return placement


def _trimmed(picture: Pixels) -> Pixels:
    height, width = picture.shape[:2]
    top, left = (
        max(0, a - b * _MOST_ELONGATED) // 2 for a, b in ((height, width), (width, height))
    )
    return picture[top : height - top, left : width - left]


def _resized(
    picture: NDArray[Any], placement: Placement, steps: Preprocess, into: NDArray[Any] | None
) -> NDArray[Any]:
    (rows, columns), (fy, fx) = placement.resized, placement.scale
    if picture.shape[:2] == (rows, columns) and fy == fx == 1:
        return picture
    if steps.interpolation in _PILLOW:
        return np.asarray(
            Image.fromarray(picture).resize((columns, rows), _PILLOW[steps.interpolation])
        )
    source = picture.astype(np.float32) if steps.resize_floats else picture
    # By factors, OpenCV samples a little differently, and refuses a side that rounds to nothing.
    by_factors = steps.resize_by_factors and min(picture.shape[0] * fy, picture.shape[1] * fx) >= 1
    size = None if by_factors else (columns, rows)
    return cv2.resize(source, size, into, fx, fy, _OPENCV[steps.interpolation])


def side_input(role: Role, placements: list[Placement]) -> NDArray[Any]:
    """One of the inputs through which a detector learns its pictures' sizes."""
    rows: list[tuple[float, ...]]
    match role:
        case "picture_size":
            return np.array([p.picture for p in placements], np.int32)
        case "resized_size":
            rows = [p.resized for p in placements]
        case "scale":
            rows = [p.scale for p in placements]
        case "resized_info":
            rows = [(*p.resized, p.scale[0]) for p in placements]
        case _:
            rows = [(*p.picture, 1) for p in placements]
    return np.array(rows, np.float32)


def graph_inputs(
    picture: Pixels, steps: Preprocess, roles: dict[str, Role], batch: int = 1
) -> tuple[dict[str, NDArray[Any]], Placement]:
    """What the file itself takes, for running it without a predictor."""
    canvas = np.zeros((*steps.size, len(steps.mean)), pixel_type(steps))
    placement = place(picture, canvas, steps)
    pixels = ((canvas - np.array(steps.mean)) / steps.std).astype(np.float32)
    pixels = np.stack([pixels.transpose(2, 0, 1) if steps.layout == "NCHW" else pixels] * batch)
    inputs = {
        name: np.ascontiguousarray(pixels)
        if role == "pixels"
        else side_input(role, [placement] * batch)
        for name, role in roles.items()
    }
    return inputs, placement
