"""Keypoints on a picture, with the bones between them."""

from itertools import pairwise

import numpy as np

from deploy.media.drawing_style import Sheet
from deploy.media.pictures.decoding import Pixels

# By the number of joints: chains of them for the middle, the left and the right.
_SKELETONS = {
    17: (  # COCO
        [[5, 6, 12, 11, 5]],
        [[0, 1, 3], [5, 7, 9], [11, 13, 15]],
        [[0, 2, 4], [6, 8, 10], [12, 14, 16]],
    ),
    16: ([[6, 7, 8, 9]], [[6, 3, 4, 5], [7, 13, 14, 15]], [[6, 2, 1, 0], [7, 12, 11, 10]]),  # MPII
}


def draw_skeletons(pixels: Pixels, xy: np.ndarray, is_seen: np.ndarray) -> None:
    """In place. Joints of an unknown kind get no bones."""
    sheet, sides = Sheet(pixels), _SKELETONS.get(xy.shape[1], ())
    side_of = {joint: side for side, chains in enumerate(sides) for x in chains for joint in x}
    for points, seen in zip(xy, is_seen, strict=True):
        for side, chains in enumerate(sides):
            for bone in (list(bone) for chain in chains for bone in pairwise(chain)):
                if seen[bone].all():
                    sheet.line(points[bone], side)
        for joint in np.flatnonzero(seen).tolist():
            sheet.dot(points[joint], side_of.get(joint, 0) if sides else joint)
