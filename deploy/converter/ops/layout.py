"""Paddle's `data_format` and `paddings`, which many operators take."""

from collections.abc import Sequence

from deploy.converter.graph import compose
from deploy.converter.graph.builder import Tensor


def channels_first(x: Tensor, data_format: str) -> Tensor:
    return x.move(-1, 1) if data_format == "NHWC" else x


def in_layout(x: Tensor, data_format: str) -> Tensor:
    return x.move(1, -1) if data_format == "NHWC" else x


def same_pads(x: Tensor, axis: int, reach: int, stride: int) -> tuple[Tensor, Tensor]:
    """What SAME puts before and after an axis, as vectors of one entry."""
    g = x.graph
    if stride == 1 or reach == 1:
        total = g.vector([reach - 1])
    else:
        total = compose.maximum(reach - 1 - g.Mod(x.length(axis) - 1, stride), 0)
    return total / 2, total - total / 2


def explicit_pads(
    x: Tensor, window: Sequence[int], strides: list[int], paddings: list[int], algorithm: str
) -> list[int] | None:
    """Top, left, bottom, right; or None where they depend on an open side."""
    if algorithm == "VALID":
        return [0] * 4
    if algorithm == "SAME":
        pairs = [same_pads(x, 2 + i, window[i], strides[i]) for i in range(2)]
        pads = [pad.value for ends in zip(*pairs, strict=True) for pad in ends]
        known = [int(pad.item()) for pad in pads if pad is not None]
        return known if len(known) == 4 else None
    return paddings * 2 if len(paddings) == 2 else paddings[0::2] + paddings[1::2]


def padded_as_same(x: Tensor, window: Sequence[int], strides: list[int], fill: float) -> Tensor:
    """Opset 10 pads only by constants, so this pads by the most and cuts off what is too much."""
    most = [reach // 2 for reach in window]
    y = x.graph.Pad(x, pads=[0, 0, *most] * 2, value=fill)
    for i, axis in enumerate((2, 3)):
        before, after = same_pads(x, axis, window[i], strides[i])
        y = y.slice(axis, most[i] - before, x.length(axis) + after + most[i])
    return y


def can_pad_itself(window: Sequence[int], strides: list[int]) -> bool:
    """Whether runtimes agree on `auto_pad`. With gaps between windows, some crop."""
    return all(reach >= stride for reach, stride in zip(window, strides, strict=True))
