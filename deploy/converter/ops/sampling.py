"""Reading a feature map between its cells."""

import numpy as np

from deploy import limits
from deploy.converter.graph import compose
from deploy.converter.graph.builder import Graph, Tensor
from deploy.converter.ops.registry import Sizes, lowers
from deploy.errors import unsupported

_PADDINGS = ("zeros", "border", "reflection")


def sample(planes: Tensor, ys: Tensor, xs: Tensor, is_bilinear: bool = True) -> Tensor:
    """Read [parts, channels, h, w] at the positions [parts, …], with zeros all around."""
    g, (height, width) = planes.graph, (compose.side_of(planes, axis) for axis in (2, 3))
    padded = g.Pad(planes, pads=[0, 0, 1, 1, 0, 0, 2, 2])
    cells = padded.transpose(1, 0, 2, 3).reshape(compose.sides_of(planes)[1], -1)
    line, plane = (x.cast("int32") for x in (width + 3, (height + 3) * (width + 3)))

    ys, xs = (
        compose.clipped(at + 1, side.cast("float32") + 1)
        for at, side in ((ys, height), (xs, width))
    )
    top, left = g.Floor(ys), g.Floor(xs)
    part = g.positions(planes).cast("int32").unsqueeze(*range(1, ys.rank))
    corner = top.cast("int32") * line + left.cast("int32") + part * plane
    if not is_bilinear:
        return cells.take(corner, 1).move(0, 1)

    def along_row(start: Tensor) -> Tensor:
        near, far = cells.take(start, 1), cells.take(start + 1, 1)
        return near + (far - near) * (xs - left)

    upper, lower = along_row(corner), along_row(corner + line)
    return (upper + (lower - upper) * (ys - top)).move(0, 1)


@lowers("grid_sample")
def grid_sample(
    g: Graph,
    x: Tensor,
    grid: Tensor,
    *,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool = True,
) -> Tensor:
    if x.rank != 4 or mode not in ("bilinear", "nearest") or padding_mode not in _PADDINGS:
        raise unsupported(f"{mode} sampling of rank {x.rank}, padded by {padding_mode},")
    xs, ys = (
        _in_cells(grid[..., i], compose.side_of(x, 3 - i), padding_mode, align_corners)
        for i in range(2)
    )
    if mode == "nearest":
        ys, xs = compose.round_half_even(ys), compose.round_half_even(xs)
    y = sample(x, ys, xs, mode == "bilinear")
    # At the nearest cell, OpenVINO breaks ties its own way.
    if x.is_sized and grid.is_sized and mode == "bilinear":
        settings = {"mode": mode, "padding_mode": padding_mode, "align_corners": align_corners}
        g.stands_for("grid_sample", [x, grid], y, **settings)
    return y


@lowers("affine_grid")
def affine_grid(g: Graph, theta: Tensor, size: Sizes, *, align_corners: bool = True) -> Tensor:
    sides = size[:1:-1]
    limits.check_tensor_size([x for x in sides if isinstance(x, int)], limits.FOLDED_ELEMENTS)
    # A sum of one line for each axis keeps the whole grid out of the file.
    grid = theta[..., -1].unsqueeze(*range(1, len(sides) + 1))
    for axis, side in enumerate(sides):
        step = theta[..., axis].unsqueeze(*range(1, len(sides) + 1))
        grid = grid + step * _line(g, side, align_corners).unsqueeze(*range(1, axis + 2))
    return grid


def _line(g: Graph, side: int | Tensor, align_corners: bool) -> Tensor:
    """Where the cells of one axis lie, from −1 to 1."""
    if isinstance(side, int):
        return g.tensor(np.linspace(-1, 1, side) * (1 if align_corners else (side - 1) / side))
    at, count = g.range(side).cast("float32") * 2, side.cast("float32")
    return (at / g.Max(count - 1, 1) if align_corners else (at + 1) / count) - 1


def _in_cells(shares: Tensor, side: Tensor, padding: str, align_corners: bool) -> Tensor:
    """From −1 … 1."""
    g, side = shares.graph, side.cast("float32")
    span, margin = (side - 1, 0) if align_corners else (side, 0.5)
    at = (shares + 1) * (span * 0.5) - margin
    if padding == "reflection":
        distance, period = g.Abs(at + margin), g.Max(span * 2, 1)
        rest = distance - g.Floor(distance / period) * period
        at = g.Min(rest, period - rest) - margin
    # A box with no width gives NaN, which must not become an index.
    at = g.Where(at > -1, at, -1)
    return at if padding == "zeros" else compose.clipped(at, side - 1)
