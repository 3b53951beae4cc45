"""A mask's classes in colour."""

import cv2
import numpy as np

from deploy.media.drawing import colour_of
from deploy.media.pictures import Pixels
from deploy.media.strips import strips

_MASK_OPACITY = 0.55


def palette(classes: int) -> Pixels:
    """A colour for each class of a mask, with black for class 0."""
    return np.array([(0, 0, 0), *map(colour_of, range(1, classes))], np.uint8)


def tint(pixels: Pixels, mask: np.ndarray, spare_class_0: bool) -> Pixels:
    """A new picture."""
    colours = np.array([colour_of(i)[::-1] for i in range(int(mask.max()) + 1)], np.uint8)
    tinted = np.empty_like(pixels)
    for rows in strips(*mask.shape):
        layer = colours.take(mask[rows], axis=0)
        if spare_class_0:
            cv2.copyTo(pixels[rows], (mask[rows] == 0).view(np.uint8), layer)
        tinted[rows] = cv2.addWeighted(pixels[rows], 1 - _MASK_OPACITY, layer, _MASK_OPACITY, 0)
    return tinted
