"""Paddle's overlap threshold in OpenVINO's terms, for the file's NMS and the runtime's."""

from functools import cache

import numpy as np


@cache
def just_above(overlap: float) -> float:
    """OpenVINO suppresses at exactly the threshold; Paddle and ONNX Runtime only above it."""
    # The floor keeps the next float from being a denormal, which OpenVINO reads as 0.
    return float(np.nextafter(np.float32(np.clip(overlap, 1e-30, 1 - 1e-7)), np.float32(1)))
