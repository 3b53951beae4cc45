"""A mask's classes in colour."""

import numpy as np

from deploy.media.drawing import colour_of
from deploy.media.pictures import Pixels

_MASK_OPACITY = 0.55


def palette(classes: int) -> Pixels:
    """A colour for each class of a mask, with black for class 0."""
    return np.array([(0, 0, 0), *map(colour_of, range(1, classes))], np.uint8)


def tint(pixels: Pixels, mask: np.ndarray, spare_class_0: bool) -> Pixels:
    colours = np.array([colour_of(i)[::-1] for i in range(int(mask.max()) + 1)], np.float32)
    blend = (pixels * (1 - _MASK_OPACITY) + colours[mask] * _MASK_OPACITY).astype(np.uint8)
    return np.where(mask[..., None] == 0, pixels, blend) if spare_class_0 else blend
