"""Operators that rearrange a tensor."""

from collections.abc import Sequence
from functools import reduce
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from deploy.converter.graph import compose
from deploy.converter.graph.builder import Graph, Tensor
from deploy.converter.ops.layout import channels_first, in_layout
from deploy.converter.ops.registry import Sizes, lowers
from deploy.errors import unsupported


@lowers("assign", "assign_out", "share_data", "memcpy", "moving_average_abs_max_scale")
def assign(g: Graph, x: Any, destination: Any = None) -> Any:
    return x


@lowers("shape")
def shape(g: Graph, x: Tensor) -> Tensor:
    return g.Shape(x).cast("int32")


@lowers("shape64")
def shape64(g: Graph, x: Tensor) -> Tensor:
    return g.Shape(x)


@lowers("numel")
def numel(g: Graph, x: Tensor) -> Tensor:
    return g.ReduceProd(g.Shape(x), keepdims=0)


@lowers("reshape")
def reshape(g: Graph, x: Tensor, shape: Sizes) -> Tensor:
    return x.reshape(*(x.shape[axis] if side == 0 else side for axis, side in enumerate(shape)))


@lowers("flatten")
def flatten(g: Graph, x: Tensor, *, start_axis: int = 1, stop_axis: int = 1) -> Tensor:
    start, stop = x.axis(start_axis), x.axis(stop_axis) + 1
    sides = compose.sides_of(x)
    return x.reshape(*sides[:start], compose.product(sides[start:stop]), *sides[stop:])


@lowers("flatten_to_matrix")
def flatten_to_matrix(g: Graph, x: Tensor, *, axis: int = 1) -> Tensor:
    sides = compose.sides_of(x)
    return x.reshape(compose.product(sides[:axis]), compose.product(sides[axis:]))


@lowers("transpose")
def transpose(g: Graph, x: Tensor, *, perm: list[int], data_format: str = "") -> Tensor:
    return x.transpose(*perm)


@lowers("squeeze")
def squeeze(g: Graph, x: Tensor, axes: list[int] | None = None) -> Tensor:
    # Paddle builds what follows for an open side that is named to be 1.
    ones = (1, None) if axes and x.is_sized else (1,)
    return x.squeeze(*{x.axis(a) for a in axes or range(x.rank) if x.rank and x.shape[a] in ones})


@lowers("unsqueeze")
def unsqueeze(g: Graph, x: Tensor, axes: list[int]) -> Tensor:
    # Each axis counts in the result so far.
    is_new = [False] * x.rank
    for axis in axes:
        is_new.insert(axis % (len(is_new) + 1), True)
    return x.unsqueeze(*(axis for axis, new in enumerate(is_new) if new))


@lowers("concat")
def concat(g: Graph, xs: list[Tensor], axis: int = 0) -> Tensor:
    # Before 0-D tensors, Paddle's scalars had one axis.
    parts = [x.reshape(1) if x.rank == 0 else x for x in xs]
    return g.concat([x for x in parts if 0 not in x.shape] or parts, parts[0].axis(axis))


@lowers("stack")
def stack(g: Graph, xs: list[Tensor], *, axis: int = 0) -> Tensor:
    if len({x.rank for x in xs}) > 1:
        xs = [x.reshape() for x in xs]
    return compose.stack(xs, axis)


@lowers("split")
def split(
    g: Graph, x: Tensor, sections: Sizes | None = None, axis: int = 0, *, num: int = 0
) -> list[Tensor]:
    length = x.shape[axis]
    if (num or len(sections or [])) == 1:  # as Cascade R-CNN splits one picture's RoIs
        return [x]
    fixed = [size for size in sections or [] if isinstance(size, int)]
    if length is None or len(fixed) < len(sections or []):
        return _split_at_computed(x, [x.length(axis) / num] * num if num else sections or [], axis)
    sizes = [length // num] * num if num else fixed or [length]
    return x.split([length - sum(sizes) - 1 if size < 0 else size for size in sizes], axis)


def _split_at_computed(x: Tensor, sizes: Sequence[int | Tensor], axis: int) -> list[Tensor]:
    if not all(x.graph.tensor(size).is_from_sizes for size in sizes):
        raise unsupported("splitting into parts whose lengths depend on the data")
    rest = x.length(axis) - sum(size for size in sizes if size != -1)
    ends = list(accumulate(rest if size == -1 else size for size in sizes))
    return [x.slice(axis, start, end) for start, end in pairwise([0, *ends])]


@lowers("split_with_num")
def split_with_num(g: Graph, x: Tensor, axis: int, *, num: int) -> list[Tensor]:
    return split(g, x, None, axis, num=num)


@lowers("unbind", "unstack")
def unbind(g: Graph, x: Tensor, *, axis: int = 0, num: int = 0) -> list[Tensor]:
    return [part.squeeze(axis) for part in split(g, x, None, axis, num=x.side(axis))]


@lowers("expand")
def expand(g: Graph, x: Tensor, shape: Sizes) -> Tensor:
    return compose.expand(x, [1 if side == -1 else side for side in shape])


@lowers("expand_as")
def expand_as(
    g: Graph, x: Tensor, y: Tensor | None = None, *, target_shape: Sizes | None = None
) -> Tensor:
    return expand(g, x, compose.sides_of(y) if y else target_shape or [])


@lowers("broadcast_tensors")
def broadcast_tensors(g: Graph, xs: list[Tensor]) -> list[Tensor]:
    shapes = [compose.sides_of(x) for x in xs]
    return [reduce(compose.expand, shapes[:i] + shapes[i + 1 :], x) for i, x in enumerate(xs)]


@lowers("sequence_expand")
def sequence_expand(g: Graph, x: Tensor, y: Tensor, *, ref_level: int = -1) -> Tensor:
    """Repeat one picture's row for each of its RoIs."""
    if x.shape[0] != 1:
        raise unsupported("a batch above 1")
    return compose.expand(x, [*compose.sides_of(y)[:1], *compose.sides_of(x)[1:]])


@lowers("tile")
def tile(g: Graph, x: Tensor, repeats: Sizes) -> Tensor:
    x = x.unsqueeze(*range(len(repeats) - x.rank))
    repeats = [*[1] * (x.rank - len(repeats)), *repeats]
    shape = tuple(
        side * count if side is not None and isinstance(count, int) else None
        for side, count in zip(x.shape, repeats, strict=True)
    )
    return g.Tile(x, g.vector(repeats), gives=shape)


@lowers("meshgrid")
def meshgrid(g: Graph, xs: list[Tensor]) -> list[Tensor]:
    sides = [compose.product(compose.sides_of(x)) for x in xs]
    lines = (x.reshape(-1, *[1] * (len(xs) - 1 - axis)) for axis, x in enumerate(xs))
    return [compose.expand(line, sides) for line in lines]


@lowers("channel_shuffle", "shuffle_channel")
def channel_shuffle(
    g: Graph, x: Tensor, *, groups: int = 0, group: int = 1, data_format: str = "NCHW"
) -> Tensor:
    x = channels_first(x, data_format)
    n, channels, height, width = compose.sides_of(x)
    shuffled = x.reshape(n, groups or group, -1, height, width).transpose(0, 2, 1, 3, 4)
    return in_layout(shuffled.reshape(n, channels, height, width), data_format)


@lowers("pixel_shuffle")
def pixel_shuffle(g: Graph, x: Tensor, *, upscale_factor: int, data_format: str = "NCHW") -> Tensor:
    x, r = channels_first(x, data_format), upscale_factor
    n, _, height, width = compose.sides_of(x)
    spread = x.reshape(n, -1, r, r, height, width).transpose(0, 1, 4, 2, 5, 3)
    return in_layout(spread.reshape(n, -1, height * r, width * r), data_format)


@lowers("pixel_unshuffle")
def pixel_unshuffle(
    g: Graph, x: Tensor, *, downscale_factor: int, data_format: str = "NCHW"
) -> Tensor:
    x, r = channels_first(x, data_format), downscale_factor
    n, channels, *sides = compose.sides_of(x)
    rows, columns = (side // r if isinstance(side, int) else side / r for side in sides)
    packed = x.reshape(n, channels, rows, r, columns, r).transpose(0, 1, 3, 5, 2, 4)
    return in_layout(packed.reshape(n, -1, rows, columns), data_format)


@lowers("temporal_shift")
def temporal_shift(
    g: Graph, x: Tensor, *, seg_num: int, shift_ratio: float = 0.25, data_format: str = "NCHW"
) -> Tensor:
    x = channels_first(x, data_format)
    sides = compose.sides_of(x)
    clips = x.reshape(-1, seg_num, x.side(1), compose.product(sides[2:]))
    padded = g.Pad(clips, pads=[0, 1, 0, 0] * 2)
    first, second = (int(np.float32(x.side(1) * n) * np.float32(shift_ratio)) for n in (1, 2))
    parts = [padded[:, :-2, :first], padded[:, 2:, first:second], clips[:, :, second:]]
    return in_layout(concat(g, parts, 2).reshape(*sides), data_format)
