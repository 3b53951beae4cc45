"""Resize, Upsample and GridSample."""

from collections.abc import Callable
from typing import Any

import numpy as np

from deploy.converter.graph.builder import Graph
from deploy.converter.graph.tensor import Tensor
from deploy.converter.onnx_import.table import adapts
from deploy.converter.ops.resize import resize_linear, resize_nearest, source_positions
from deploy.converter.ops.sampling import grid_sample
from deploy.errors import unsupported

_ROUNDING: dict[str, Callable[[Any], Any]] = {
    "floor": np.floor,
    "ceil": np.ceil,
    "round_prefer_floor": lambda at: np.ceil(at - 0.5),
    "round_prefer_ceil": lambda at: np.floor(at + 0.5),
}
_CONVENTIONS = ("half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners")


@adapts("Upsample", "Resize")
def resize_before_11(g: Graph, x: Tensor, scales: list[float], *, mode: str = "nearest") -> Tensor:
    return resize(
        g,
        x,
        None,
        scales,
        mode=mode,
        coordinate_transformation_mode="asymmetric",
        nearest_mode="floor",
    )


@adapts("Resize", since=11)
def resize(
    g: Graph,
    x: Tensor,
    roi: Any = None,
    scales: list[float] | None = None,
    sizes: list[int] | None = None,
    *,
    mode: str = "nearest",
    coordinate_transformation_mode: str = "half_pixel",
    nearest_mode: str = "round_prefer_floor",
    keep_aspect_ratio_policy: str = "stretch",
    cubic_coeff_a: float = -0.75,
    axes: list[int] | None = None,
) -> Tensor:
    convention = coordinate_transformation_mode
    if mode not in ("nearest", "linear") or convention not in _CONVENTIONS:
        raise unsupported(f"{mode} resizing by {convention}")
    if keep_aspect_ratio_policy != "stretch" or x.rank != 4:
        raise unsupported(f"resizing rank {x.rank} by the policy {keep_aspect_ratio_policy}")
    target, factors = list(x.dims), [None] * 4
    for i, axis in enumerate(axes or range(4)):
        if sizes:
            target[axis] = sizes[i]
        elif scales:
            target[axis], factors[axis] = int(np.float32(x.dims[axis] * scales[i])), scales[i]  # type: ignore[call-overload]
    if target[:2] != list(x.dims[:2]):
        raise unsupported("resizing the batch or the channels")
    if mode == "linear":
        return resize_linear(x, target[2:], convention, factors[2:])
    along = (source_positions(x.dims[a], target[a], convention, factors[a]) for a in (2, 3))
    return resize_nearest(x, [_ROUNDING[nearest_mode](at) for at in along])


@adapts("GridSample")
def sample(
    g: Graph,
    x: Tensor,
    grid: Tensor,
    *,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool = False,
) -> Tensor:
    mode = "bilinear" if mode == "linear" else mode
    return grid_sample(
        g, x, grid, mode=mode, padding_mode=padding_mode, align_corners=align_corners
    )
