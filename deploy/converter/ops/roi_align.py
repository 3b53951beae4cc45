"""RoIAlign. Opset 10 has only the unaligned form, which widens RoIs to one feature cell."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from deploy.converter.graph import compose
from deploy.converter.graph.builder import Graph, Tensor
from deploy.converter.ops.proposals import check_one_picture
from deploy.converter.ops.registry import lowers

# The samples of a RoI under one cell wide fall between at most this many grid lines.
_LINES = 3


@lowers("roi_align")
def roi_align(
    g: Graph,
    x: Tensor,
    rois: Tensor,
    rois_num: Tensor | None = None,
    *,
    pooled_height: int,
    pooled_width: int,
    spatial_scale: float,
    sampling_ratio: int = -1,
    aligned: bool = False,
) -> Tensor:
    check_one_picture(x.shape[0])
    samples, pooled = max(sampling_ratio, 0), (pooled_height, pooled_width)
    # A spare RoI, dropped again below, because OpenVINO mishandles an empty list.
    cells = g.concat([rois * spatial_scale, [[0.0, 0.0, 2.0, 2.0]]], 0)
    y = _aligned(x, cells - 0.5, pooled, samples) if aligned else _native(x, cells, pooled, samples)
    y = y.slice(0, 0, -1)
    g.stands_for(
        "roi_align",
        [x, rois],
        y,
        pooled=pooled,
        scale=spatial_scale,
        samples=samples,
        aligned=aligned,
    )
    return y


def _native(x: Tensor, cells: Tensor, pooled: Sequence[int], samples: int) -> Tensor:
    picture = compose.expand(x.graph.tensor(0, "int64"), compose.sides_of(cells)[:1])
    return x.graph.RoiAlign(
        x,
        cells,
        picture,
        output_height=pooled[0],
        output_width=pooled[1],
        sampling_ratio=samples,
        gives=(cells.shape[0], x.shape[1], *pooled),
    )


def _aligned(x: Tensor, cells: Tensor, pooled: Sequence[int], samples: int) -> Tensor:
    """Along an axis where a RoI is thin, read whole grid lines and interpolate between them."""
    g = x.graph
    reads = [count * max(samples, 1) for count in pooled]
    height, width = (compose.side_of(x, axis).cast("float32") for axis in (2, 3))
    along_y = _plans(cells[:, 1:2], cells[:, 3:4], height, pooled[0], reads[0])
    along_x = _plans(cells[:, 0:1], cells[:, 2:3], width, pooled[1], reads[1])
    parts = []
    for (top, bottom, mix_y), (left, right, mix_x) in product(along_y, along_x):
        read = _native(x, g.concat([left, top, right, bottom], 1), reads, min(samples, 1))
        parts.append(mix_y.unsqueeze(1) @ read @ mix_x.transpose(0, 2, 1).unsqueeze(1))
    y = sum(parts[1:], parts[0])
    if samples:
        return y
    # An adaptive count of samples is zero where a side is not positive.
    shortest = g.ReduceMin(cells[:, 2:] - cells[:, :2], axes=[1])
    return y * (shortest > 0).cast("float32").unsqueeze(2, 3)


def _plans(
    start: Tensor, end: Tensor, side: Tensor, bins: int, reads: int
) -> list[tuple[Tensor, Tensor, Tensor]]:
    """For one axis: the spans to read, each with the [RoIs, bins, reads] mix of its reads."""
    g, is_thin = start.graph, end - start < 1
    at = start + (end - start) * ((np.arange(reads) + 0.5) / reads)
    is_inside = (~((at < -1) | (at > side))).cast("float32").unsqueeze(2)
    at = compose.clipped(at, side - 1)
    first_line = g.Floor(g.ReduceMin(at, axes=[1]))
    average = np.repeat(np.eye(bins), reads // bins, axis=1) / (reads // bins)

    plans = []
    for skipped in range(0, _LINES, reads):
        lines = first_line + (np.arange(reads) + skipped)
        weights = g.Relu(1 - g.Abs(at.unsqueeze(2) - lines.unsqueeze(1))) * is_inside
        mix = g.Where(is_thin.unsqueeze(2), g.MatMul(average, weights), average * (skipped == 0))
        span = (
            g.Where(is_thin, lines[:, :1] - 0.5, start),
            g.Where(is_thin, lines[:, -1:] + 0.5, end),
        )
        plans.append((*span, mix))
    return plans
