"""Bounds on input, each well above real use, so that a bad file is refused quickly."""

import math
from collections.abc import Iterable

from deploy.errors import ModelError

PICTURE_PIXELS = 120_000_000
TENSOR_ELEMENTS = 2**31
# A constant is computed at export, so it must fit in memory as well.
FOLDED_ELEMENTS = 2**27
ONNX_BYTES = 2**31 - 1
NESTING_DEPTH = 64
CONFIG_BYTES = 4 * 2**20
YAML_NODES = 200_000
UNROLLED_OPERATORS = 20_000


def check_tensor_size(shape: Iterable[int | None], limit: int = TENSOR_ELEMENTS) -> None:
    sides = [side for side in shape if side is not None and side > 0]
    if math.prod(sides) > limit:
        size = "×".join(map(str, sides))
        raise ModelError(f"a tensor of {size} is past the limit of {limit:,} elements")
