"""Put a picture on the network's canvas, as its toolkit does. Normalising is the graph's job."""

from typing import Any

import cv2
import numpy as np
from PIL import Image

from deploy.card import Fitting, Preprocess, Size
from deploy.errors import InputError
from deploy.geometry.placement import Placement
from deploy.geometry.scaling import for_tiny_picture, input_size
from deploy.media.pictures.decoding import Decoded
from deploy.media.pictures.opencv import Reduced
from deploy.media.strips import strips

_OPENCV = {
    "nearest": cv2.INTER_NEAREST,
    "linear": cv2.INTER_LINEAR,
    "cubic": cv2.INTER_CUBIC,
    "area": cv2.INTER_AREA,
    "lanczos": cv2.INTER_LANCZOS4,
}
_PILLOW = {
    "pil_nearest": Image.Resampling.NEAREST,
    "pil_linear": Image.Resampling.BILINEAR,
    "pil_cubic": Image.Resampling.BICUBIC,
    "pil_box": Image.Resampling.BOX,
    "pil_lanczos": Image.Resampling.LANCZOS,
    "pil_hamming": Image.Resampling.HAMMING,
}
# A strip that would be scaled to more is trimmed before its crop, or it could take gigabytes.
_MOST_SCALED_PIXELS = 2**24
_LONGEST_WARPED_SIDE = 2**15 - 2  # OpenCV's
_MOST_FLOATS = 2**23  # of a picture that is converted whole


def pixel_type(steps: Preprocess) -> type[np.generic]:
    """uint8, unless the toolkit resizes floats or pads with a value between two grey levels."""
    pads_exactly = not steps.can_pad or all(
        v == round(v) and 0 <= v <= 255 for v in steps.pad_value
    )
    were_floats = any(f.resize_floats or f.can_pad for f in steps.earlier)
    return np.uint8 if pads_exactly and not (steps.resize_floats or were_floats) else np.float32


def canvas_size(picture: Decoded, steps: Preprocess) -> Size:
    """Of the canvas that `place` fills."""
    return input_size(_size(picture.pixels if isinstance(picture, Reduced) else picture), steps)


def first_scale(steps: Preprocess, picture: Size) -> float:
    """How much of the picture's resolution the first step keeps, along the axis that keeps more."""
    return max(Placement.of(picture, [*steps.earlier, steps][0]).scale)


def place(picture: Decoded, canvas: np.ndarray, steps: Preprocess) -> Placement:
    """Fill a [height, width, channels] canvas from a BGR picture."""
    if not isinstance(picture, Reduced):
        return _place(picture, canvas, steps)
    reducing = Placement.of(picture.size, Fitting(size=_size(picture.pixels)))
    return reducing.then(_place(picture.pixels, canvas, steps))


def _place(picture: np.ndarray, canvas: np.ndarray, steps: Preprocess) -> Placement:
    if steps.colour == "GREY":
        picture = cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY)
        if canvas.shape[2] == 1:
            canvas = canvas[..., 0]
        else:
            picture = cv2.cvtColor(picture, cv2.COLOR_GRAY2BGR)
    is_swapped = steps.colour == "RGB"
    *margin, _ = for_tiny_picture(_size(picture), steps)
    if not (steps.earlier or margin):
        return _fill(picture, canvas, steps, is_swapped)

    current: np.ndarray = cv2.cvtColor(picture, cv2.COLOR_BGR2RGB) if is_swapped else picture
    whole = Placement.unscaled(_size(picture), _size(picture))
    for fitting in (*margin, *steps.earlier):
        size = (placement := Placement.of(_size(current), fitting)).canvas
        # The toolkits' padding steps give floats.
        pads = fitting.fit == "pad" and size != placement.resized and fitting not in margin
        kind = np.float32 if pads or fitting.resize_floats else current.dtype
        between = np.empty((*size, *current.shape[2:]), kind)
        whole, current = whole.then(_fill(current, between, fitting, False)), between
    return whole.then(_fill(current, canvas, steps, False))


def _size(picture: np.ndarray) -> tuple[int, int]:
    return picture.shape[0], picture.shape[1]


def _fill(picture: np.ndarray, canvas: np.ndarray, fitting: Fitting, is_swapped: bool) -> Placement:
    placement = Placement.of(_size(picture), fitting)
    if fitting.fit == "crop":
        resized = _cropped(picture, placement, fitting)
    elif fitting.fit == "warp":
        resized = _warped(picture, placement)
    else:
        is_direct = fitting.fit == "stretch" and not is_swapped
        resized = _resized(picture, placement, fitting, canvas if is_direct else None)

    rows, columns = _size(resized)
    if fitting.fit == "pad" and (rows, columns) != _size(canvas):
        value = fitting.pad_value if canvas.ndim == 3 else fitting.pad_value[0]
        top, left = (-int(each) for each in placement.offset)
        canvas[:top] = canvas[top:, :left] = value
        canvas = canvas[top:, left:]
        canvas[rows:], canvas[:rows, columns:] = value, value
    if is_swapped and resized.dtype == canvas.dtype:
        cv2.cvtColor(resized, cv2.COLOR_BGR2RGB, canvas[:rows, :columns])
    elif resized is not canvas:
        canvas[:rows, :columns] = (
            cv2.cvtColor(resized, cv2.COLOR_BGR2RGB) if is_swapped else resized
        )
    return placement


def _warped(picture: np.ndarray, placement: Placement) -> np.ndarray:
    """With black all round, as by `warpAffine` in the OpenCV 4 that the toolkits require.

    That reads at whole 32nds of a pixel, and OpenCV 5's does not.
    """
    if max(_size(picture)) > _LONGEST_WARPED_SIDE:
        raise InputError(f"this model takes no side of over {_LONGEST_WARPED_SIDE:,} pixels")
    (rows, columns), (top, left), step = placement.canvas, placement.offset, 1024 / placement.factor
    ys = np.rint((np.arange(rows) + top) * step)
    xs = np.rint(np.arange(columns) * step) + np.rint(left * step)
    grid = np.meshgrid(*(((at + 16) // 32 / 32).astype(np.float32) for at in (xs, ys)))
    return cv2.remap(picture, *cv2.convertMaps(*grid, cv2.CV_16SC2), cv2.INTER_LINEAR)


def _cropped(picture: np.ndarray, placement: Placement, fitting: Fitting) -> np.ndarray:
    excess = placement.resized[0] * placement.resized[1] / _MOST_SCALED_PIXELS
    if excess > 1 and fitting.crop_from is None:
        short, long = sorted(placement.picture)
        cut = (long - max(round(long / excess), min(long, 4 * short))) // 2
        picture = (
            picture[cut : long - cut] if len(picture) == long else picture[:, cut : long - cut]
        )
        placement = Placement.of(_size(picture), fitting)
    (top, left), (rows, columns) = map(int, placement.offset), placement.canvas
    return _resized(picture, placement, fitting, None)[top : top + rows, left : left + columns]


def _resized(
    picture: np.ndarray, placement: Placement, fitting: Fitting, into: np.ndarray | None
) -> np.ndarray:
    (rows, columns), (fy, fx) = placement.resized, placement.scale
    if _size(picture) == (rows, columns):
        return picture
    if fitting.interpolation in _PILLOW:
        return np.asarray(
            Image.fromarray(picture).resize((columns, rows), _PILLOW[fitting.interpolation])
        )
    # By factors, OpenCV samples a little differently, and refuses a side that rounds to nothing.
    by_factors = fitting.resize_by_factors and min(len(picture) * fy, picture.shape[1] * fx) > 0.5
    method = _OPENCV[fitting.interpolation]

    def resize(source: np.ndarray, rows: int, fx: float, fy: float, into: np.ndarray | None) -> Any:
        return cv2.resize(source, None if by_factors else (columns, rows), into, fx, fy, method)

    if not fitting.resize_floats:
        return resize(picture, rows, fx, fy, into)
    if picture.size < _MOST_FLOATS or max(fx, fy) >= 1:
        return resize(picture.astype(np.float32), rows, fx, fy, into)
    # Across and then down, as OpenCV does too, so that only a strip at a time becomes floats.
    narrow = np.empty((len(picture), columns, *picture.shape[2:]), np.float32)
    for some in strips(*_size(picture)):
        narrow[some] = resize(picture[some].astype(np.float32), some.stop - some.start, fx, 1, None)
    return resize(narrow, rows, 1, fy, into)
