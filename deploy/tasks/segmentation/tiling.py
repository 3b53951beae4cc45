"""Segment a large picture in overlapping tiles, of which each gives only its middle."""

from collections.abc import Callable, Iterator
from itertools import product

import cv2
import numpy as np

from deploy.card import Preprocess
from deploy.geometry.scaling import input_size, usual_size
from deploy.media.pictures.decoding import Pixels

_OPEN_TILE = 1024, 1024
_OVERLAP = 0.25
_STRIDE = 32  # tiles start at multiples of it, so that a network's cells lie as in the whole


def segment_in_tiles(
    picture: Pixels, steps: Preprocess, predict: Callable[[Pixels], list[np.ndarray]]
) -> list[np.ndarray]:
    """`predict` gives maps of a tile, which has the size that the network takes unscaled."""
    takes_any = input_size(_OPEN_TILE, steps) == _OPEN_TILE != steps.size
    tile, (height, width) = _OPEN_TILE if takes_any else usual_size(steps), picture.shape[:2]
    if height <= tile[0] and width <= tile[1]:
        return predict(picture)
    maps: list[np.ndarray] = []
    for (rows, kept_rows), (columns, kept_columns) in product(
        _spans(height, tile[0], takes_any), _spans(width, tile[1], takes_any)
    ):
        piece = picture[rows, columns]
        if not takes_any:  # a strip would be stretched
            short = np.subtract(tile, piece.shape[:2]).tolist()
            piece = cv2.copyMakeBorder(piece, 0, short[0], 0, short[1], cv2.BORDER_REFLECT)
        parts = predict(piece)
        maps = maps or [np.empty((height, width), part.dtype) for part in parts]
        for whole, part in zip(maps, parts, strict=True):
            whole[rows, columns][kept_rows, kept_columns] = part[kept_rows, kept_columns]
    return maps


def _spans(side: int, tile: int, last_may_be_short: bool) -> Iterator[tuple[slice, slice]]:
    """Along one axis: each tile, and the part of it that is kept."""
    step = max(int(tile * (1 - _OVERLAP)), 1)
    step -= step % _STRIDE if step > _STRIDE else 0
    done = 0
    for start in range(0, max(side - tile, 0) + step, step):
        is_last = start + tile >= side
        end = side if is_last else start + (tile + step) // 2
        start = start if last_may_be_short else max(min(start, side - tile), 0)
        yield slice(start, start + tile), slice(done - start, end - start)
        done = end
