"""Pooling."""

import math
from functools import partial

import numpy as np

from deploy.converter.graph.builder import Graph, Tensor
from deploy.converter.ops.layout import channels_first, explicit_pads, in_layout
from deploy.converter.ops.registry import lowers
from deploy.errors import UnsupportedError, unsupported


@lowers("pool2d")
def pool2d(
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
    data_format: str = "NCHW",
    dilations: list[int] | None = None,
) -> Tensor:
    if pooling_type not in ("max", "avg") or max(dilations or [1]) > 1:
        raise unsupported(f"pooling of type {pooling_type} with dilations {dilations}")
    x, is_max = channels_first(x, data_format), pooling_type == "max"
    if global_pooling or (adaptive and kernel_size == [1, 1]):
        y = g.GlobalMaxPool(x) if is_max else g.GlobalAveragePool(x)
    elif adaptive:
        y = _adaptive(g, x, kernel_size, is_max)
    else:
        pads = explicit_pads(x, kernel_size, strides, paddings, padding_algorithm)
        y = _windowed(g, x, kernel_size, strides, pads, is_max, ceil_mode, exclusive)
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
        kernel_size,
        pooling_type="max",
        strides=strides,
        paddings=paddings,
        global_pooling=global_pooling,
        adaptive=adaptive,
        ceil_mode=ceil_mode,
        dilations=dilations,
    )
    is_padded_widely = any(pad >= reach for pad, reach in zip(paddings, kernel_size, strict=True))
    if adaptive or global_pooling or ceil_mode or is_padded_widely or not x.is_static:
        kinds = "is adaptive, rounds up, has a window in the padding or a varying batch"
        return y, unsupported(f"reading the positions of a max pooling that {kinds}")
    window = {"kernel_shape": kernel_size, "strides": strides, "pads": paddings * 2}
    _, cells = g.apply("MaxPool", [x], window, 2, gives=y.shape)
    # ONNX counts through the whole batch, and Paddle through each plane.
    starts = np.arange(0, x.size, x.dims[2] * x.dims[3]).reshape(*x.dims[:2], 1, 1)
    return y, cells.cast("int32") - starts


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
    n, channels, depth, height, width = x.dims
    pads = paddings if len(paddings) == 6 else np.repeat(paddings, 2).tolist()
    planes = x.reshape(n, -1, height, width)
    planes = pool(planes, kernel_size[1:], strides=strides[1:], paddings=pads[2:])
    lines = planes.reshape(n, channels, depth, -1)
    window = [kernel_size[0], lines.dims[3] if adaptive else 1]
    lines = pool(lines, window, strides=[strides[0], 1], paddings=[*pads[:2], 0, 0])
    return lines.reshape(n, channels, -1, *planes.dims[2:]).move(1, channel_axis)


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
    sides, before, after = np.array(x.shape[2:]), np.array(pads[:2]), np.array(pads[2:])
    overhang = (kernel - sides - before - after) % strides if ceil_mode else np.zeros(2, int)
    # Paddle gives one output even where the window is larger than the picture.
    overhang = np.maximum(overhang, kernel - sides - before - after)
    all_pads = [*before.tolist(), *(after + overhang).tolist()]
    window = {"kernel_shape": kernel, "strides": strides}

    if all(pad < reach for pad, reach in zip(all_pads, kernel * 2, strict=True)):
        if is_max:
            return g.MaxPool(x, pads=all_pads, **window)
        if exclusive or not (overhang.any() or (after > before).any()):
            return g.AveragePool(x, pads=all_pads, count_include_pad=int(not exclusive), **window)
    fill = float(np.finfo(np.float32).min) if is_max else 0.0
    padded = g.Pad(x, pads=[0, 0, *all_pads[:2], 0, 0, *all_pads[2:]], value=fill)
    if is_max:
        return g.MaxPool(padded, **window)

    mean = g.AveragePool(padded, **window)
    counts = []
    for axis in range(2):
        starts = np.arange(mean.shape[2 + axis] or 0) * strides[axis] - before[axis]
        # Paddle counts as much padding after the picture as before it, whatever lies there.
        margin = 0 if exclusive else before[axis]
        low, high = -margin, sides[axis] + margin
        counts.append(np.minimum(starts + kernel[axis], high) - np.maximum(starts, low))
    return mean * (math.prod(kernel) / np.maximum(np.outer(*counts), 1))


def _adaptive(g: Graph, x: Tensor, size: list[int], is_max: bool) -> Tensor:
    sides = [side or 0 for side in x.shape[2:]]
    if not any(side % count for side, count in zip(sides, size, strict=True)):
        kernel = [side // count for side, count in zip(sides, size, strict=True)]
        return _windowed(g, x, kernel, kernel, [0] * 4, is_max, False, True)
    for axis, side, count in zip((3, 2), sides[::-1], size[::-1], strict=True):
        starts = np.arange(count) * side // count
        ends = -(-np.arange(1, count + 1) * side // count)
        if is_max:
            # Short windows repeat their last cell, which leaves the maximum as it is.
            cells = np.minimum(starts[:, None] + np.arange(max(ends - starts)), ends[:, None] - 1)
            x = g.ReduceMax(x.take(cells, axis), axes=[axis + 1], keepdims=0)
        else:
            # Not as a MatMul, of which the Myriad X's compiler makes a layer for every row.
            cell = np.arange(side)[:, None]
            weights = ((starts <= cell) & (cell < ends)) / (ends - starts)
            pooled = g.Conv(x.move(axis, 1), weights.T[..., None, None], kernel_shape=[1, 1])
            x = pooled.move(1, axis)
    return x
