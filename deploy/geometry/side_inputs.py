"""The inputs through which a detector learns its pictures' sizes."""

import numpy as np

from deploy.card import Role
from deploy.geometry.placement import Placement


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
