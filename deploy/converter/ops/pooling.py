"""Pooling."""

import math
from functools import partial

import numpy as np

from deploy.converter.graph import compose
from deploy.converter.graph.builder import Graph, Tensor
from deploy.converter.ops.layout import (
    can_pad_itself,
    channels_first,
    explicit_pads,
    in_layout,
    padded_as_same,
    same_pads,
)
from deploy.converter.ops.registry import Sizes, lowers
from deploy.errors import UnsupportedError, unsupported
from deploy.geometry import windows

_LOWEST = float(np.finfo(np.float32).min)


@lowers("pool2d")
def pool2d(
    g: Graph,
    x: Tensor,
    kernel_size: Sizes,
    *,
    pooling_type: str,
    strides: list[int],
    paddings: list[int],
    ceil_mode: bool = False,
    exclusive: bool = True,
    global_pooling: bool = False,
    adaptive: bool = False,
    padding_algorithm: str = "EXPLICIT",
    data_format: str = "NCHW",
    dilations: list[int] | None = None,
) -> Tensor:
    if pooling_type not in ("max", "avg") or max(dilations or [1]) > 1:
        raise unsupported(f"pooling of type {pooling_type} with dilations {dilations}")
    x, is_max = channels_first(x, data_format), pooling_type == "max"
    kernel = [side for side in kernel_size if isinstance(side, int)]
    is_whole = len(kernel) < 2 and all(map(x.has_side, (2, 3), kernel_size))
    if global_pooling or (kernel == [1, 1] if adaptive else is_whole and not any(paddings)):
        y = g.GlobalMaxPool(x) if is_max else g.GlobalAveragePool(x)
    elif adaptive and (len(kernel) < 2 or None in x.shape[2:]):
        y = _adaptive_open(g, x, kernel_size, is_max)
    elif adaptive:
        y = _adaptive(g, x, kernel, is_max)
    elif len(kernel) < 2:
        raise unsupported("a window whose size is computed")
    elif (pads := explicit_pads(x, kernel, strides, paddings, padding_algorithm)) is None:
        y = _same_open(g, x, kernel, strides, is_max, ceil_mode, exclusive)
    else:
        y = _windowed(g, x, kernel, strides, pads, is_max, ceil_mode, exclusive)
    return in_layout(y, data_format)


@lowers("max_pool2d_with_index")
def max_pool2d_with_index(
    g: Graph,
    x: Tensor,
    *,
    kernel_size: list[int],
    strides: list[int],
    paddings: list[int],
    global_pooling: bool = False,
    adaptive: bool = False,
    ceil_mode: bool = False,
    dilations: list[int] | None = None,
) -> tuple[Tensor, Tensor | UnsupportedError]:
    """Adaptive max pooling is exported as this too, and seldom reads the positions."""
    y = pool2d(
        g,
        x,
        [*kernel_size],
        pooling_type="max",
        strides=strides,
        paddings=paddings,
        global_pooling=global_pooling,
        adaptive=adaptive,
        ceil_mode=ceil_mode,
        dilations=dilations,
    )
    is_padded_widely = any(pad >= reach for pad, reach in zip(paddings, kernel_size, strict=True))
    if adaptive or global_pooling or ceil_mode or is_padded_widely or None in x.shape[:2]:
        kinds = "is adaptive, rounds up, has a window in the padding or a varying batch"
        return y, unsupported(f"reading the positions of a max pooling that {kinds}")
    window = {"kernel_shape": kernel_size, "strides": strides, "pads": paddings * 2}
    _, cells = g.apply("MaxPool", [x], window, 2, gives=y.shape)
    # ONNX counts through the whole batch, and Paddle through each plane.
    planes = np.arange(x.side(0) * x.side(1)).reshape(x.side(0), -1, 1, 1)
    return y, cells.cast("int32") - (x.length(2) * x.length(3) * planes).cast("int32")


@lowers("pool3d")
def pool3d(
    g: Graph,
    x: Tensor,
    kernel_size: list[int],
    *,
    pooling_type: str,
    strides: list[int],
    paddings: list[int],
    ceil_mode: bool = False,
    exclusive: bool = True,
    global_pooling: bool = False,
    adaptive: bool = False,
    padding_algorithm: str = "EXPLICIT",
    data_format: str = "NCDHW",
) -> Tensor:
    """Each plane, and then across the planes. `local_response_norm` is exported as this."""
    pool = partial(
        pool2d,
        g,
        pooling_type=pooling_type,
        ceil_mode=ceil_mode,
        exclusive=exclusive,
        global_pooling=global_pooling,
        adaptive=adaptive,
        padding_algorithm=padding_algorithm,
    )
    channel_axis = -1 if data_format.endswith("C") else 1
    x = x.move(channel_axis, 1)
    n, channels, depth, height, width = compose.sides_of(x)
    pads = paddings if len(paddings) == 6 else np.repeat(paddings, 2).tolist()
    planes = x.reshape(n, -1, height, width)
    planes = pool(planes, [*kernel_size[1:]], strides=strides[1:], paddings=pads[2:])
    lines = planes.reshape(n, channels, depth, -1)
    window = [kernel_size[0], compose.sides_of(lines)[3] if adaptive else 1]
    lines = pool(lines, window, strides=[strides[0], 1], paddings=[*pads[:2], 0, 0])
    return lines.reshape(n, channels, -1, *compose.sides_of(planes)[2:]).move(1, channel_axis)


def _windowed(
    g: Graph,
    x: Tensor,
    kernel: list[int],
    strides: list[int],
    pads: list[int],
    is_max: bool,
    ceil_mode: bool,
    exclusive: bool,
) -> Tensor:
    """Pool with ceil_mode spelled out as padding, since runtimes disagree on its last window."""
    spans = [kernel[i] - pads[i] - pads[i + 2] for i in range(2)]  # of the picture, in one window
    overhang = [windows.overhang(x.shape[2 + i], spans[i], strides[i], ceil_mode) for i in range(2)]
    all_pads = [*pads[:2], pads[2] + overhang[0], pads[3] + overhang[1]]
    window = {"kernel_shape": kernel, "strides": strides}
    is_narrow = all(pad < reach for pad, reach in zip(all_pads, kernel * 2, strict=True))
    is_even = all(all_pads[i + 2] <= pads[i] for i in range(2)) and not any(overhang)

    if is_narrow and is_max:
        y = g.MaxPool(x, pads=all_pads, **window)
    elif is_narrow and (exclusive or is_even):
        y = g.AveragePool(x, pads=all_pads, count_include_pad=int(not exclusive), **window)
    else:
        fill = _LOWEST if is_max else 0.0
        y = g.Pad(x, pads=[0, 0, *all_pads[:2], 0, 0, *all_pads[2:]], value=fill)
        y = g.MaxPool(y, **window) if is_max else _mean(x, y, window, [*pads[:2]], exclusive)

    for i, (span, stride) in enumerate(zip(spans, strides, strict=True)):
        slack = (stride - 1) * ceil_mode
        if x.shape[2 + i] is None and overhang[i] > slack:
            # What was added for the smallest pictures gives others a window too many.
            room = compose.maximum(x.length(2 + i) + (slack - span), 0)
            y = y.slice(2 + i, 0, room / stride + 1)
    if None in x.shape[2:] and x.is_sized and any(overhang):
        settings = {"is_max": is_max, "ceil_mode": ceil_mode, "exclusive": exclusive}
        g.stands_for("pool", [x], y, kernel=kernel, strides=strides, pads=pads, **settings)
    return y


def _mean(
    x: Tensor, padded: Tensor, window: dict[str, list[int]], before: Sizes, exclusive: bool
) -> Tensor:
    """Of each window, over the cells that Paddle counts."""
    g, kernel, counts = x.graph, window["kernel_shape"], []
    mean = g.AveragePool(padded, **window)
    for i, pad in enumerate(g.vector([pad]).cast("float32") for pad in before):
        starts = g.positions(mean, 2 + i).cast("float32") * window["strides"][i] - pad
        # Paddle counts as much padding after the picture as before it, whatever lies there.
        margin = pad * (not exclusive)
        high = x.length(2 + i).cast("float32") + margin
        counts.append(g.Min(starts + kernel[i], high) - g.Max(starts, -margin))
    return mean * (math.prod(kernel) / g.Max(counts[0].unsqueeze(1) * counts[1], 1))


def _same_open(
    g: Graph,
    x: Tensor,
    kernel: list[int],
    strides: list[int],
    is_max: bool,
    ceil_mode: bool,
    exclusive: bool,
) -> Tensor:
    window = {"kernel_shape": kernel, "strides": strides}
    if can_pad_itself(kernel, strides) and (is_max or exclusive):
        return (g.MaxPool if is_max else g.AveragePool)(x, auto_pad="SAME_UPPER", **window)
    if ceil_mode and not can_pad_itself(kernel, strides):
        raise unsupported("rounding up with SAME padding and gaps between windows, at an open size")
    padded = padded_as_same(x, kernel, strides, _LOWEST if is_max else 0.0)
    before: Sizes = [same_pads(x, 2 + i, kernel[i], strides[i])[0] for i in range(2)]
    return g.MaxPool(padded, **window) if is_max else _mean(x, padded, window, before, exclusive)


def _adaptive_open(g: Graph, x: Tensor, size: Sizes, is_max: bool) -> Tensor:
    y = x
    for axis in (3, 2):
        side, count = x.length(axis), g.vector([size[axis - 2]])
        reached = g.range(count).unsqueeze(1) * side
        starts, ends = reached / count, (reached + side + count - 1) / count
        if is_max:
            cells = compose.minimum(starts + g.range(side / count + 2), ends - 1)
            y = g.ReduceMax(y.take(cells, axis), axes=[axis + 1], keepdims=0)
        else:
            is_inside = ~(g.range(side) < starts) & (g.range(side) < ends)
            weights = is_inside.cast("float32") / (ends - starts).cast("float32")
            y = y @ weights.transpose(1, 0) if axis == 3 else weights @ y
    if y.is_sized and all(isinstance(count, int) for count in size):
        g.stands_for("adaptive_pool", [x], y, size=size, is_max=is_max)
    return y


def _adaptive(g: Graph, x: Tensor, size: list[int], is_max: bool) -> Tensor:
    sides = [x.side(2), x.side(3)]
    if not any(side % count for side, count in zip(sides, size, strict=True)):
        kernel = [side // count for side, count in zip(sides, size, strict=True)]
        return _windowed(g, x, kernel, kernel, [0] * 4, is_max, False, True)
    for axis, side, count in zip((3, 2), sides[::-1], size[::-1], strict=True):
        if is_max:
            starts, ends = windows.adaptive_windows(side, count)
            # Short windows repeat their last cell, which leaves the maximum as it is.
            cells = np.minimum(starts[:, None] + np.arange(max(ends - starts)), ends[:, None] - 1)
            x = g.ReduceMax(x.take(cells, axis), axes=[axis + 1], keepdims=0)
        else:
            # Not as a MatMul, of which the Myriad X's compiler makes a layer for every row.
            weights = windows.adaptive_means(side, count)[..., None, None]
            pooled = g.Conv(x.move(axis, 1), weights, kernel_shape=[1, 1])
            x = pooled.move(1, axis)
    return x
