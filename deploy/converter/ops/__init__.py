"""Paddle's operators in opset 10, a module a family. Importing this fills the registry."""

from deploy.converter.ops import (
    activation,
    arithmetic,
    arrays,
    boxes,
    constants,
    convolution,
    einsum,
    functions,
    indexing,
    matrices,
    nms,
    normalisation,
    padding,
    patches,
    pooling,
    proposals,
    quantisation,
    reduction,
    resize,
    roi_align,
    sampling,
    scattering,
    shapes,
    yolo,
)
from deploy.converter.ops.registry import LOWERINGS

__all__ = [
    "LOWERINGS", "activation", "arithmetic", "arrays", "boxes", "constants", "convolution",
    "einsum", "functions", "indexing", "matrices", "nms", "normalisation", "padding", "patches",
    "pooling", "proposals", "quantisation", "reduction", "resize", "roi_align", "sampling",
    "scattering", "shapes", "yolo",
]  # fmt: skip
