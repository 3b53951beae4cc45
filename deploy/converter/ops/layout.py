"""Paddle's `data_format` and `paddings`, which many operators take."""

import math
from collections.abc import Sequence

from deploy.converter.graph.builder import Tensor


def channels_first(x: Tensor, data_format: str) -> Tensor:
    return x.move(-1, 1) if data_format == "NHWC" else x


def in_layout(x: Tensor, data_format: str) -> Tensor:
    return x.move(1, -1) if data_format == "NHWC" else x


def explicit_pads(
    x: Tensor, window: Sequence[int], strides: list[int], paddings: list[int], algorithm: str
) -> list[int]:
    """Top, left, bottom, right."""
    if algorithm == "VALID":
        return [0] * 4
    if algorithm == "SAME":
        totals = [
            max((math.ceil((side or 0) / stride) - 1) * stride + reach - (side or 0), 0)
            for side, reach, stride in zip(x.shape[2:], window, strides, strict=True)
        ]
        return [total // 2 for total in totals] + [total - total // 2 for total in totals]
    return paddings * 2 if len(paddings) == 2 else paddings[0::2] + paddings[1::2]
