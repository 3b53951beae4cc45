"""Paddle's operators in opset 10, one module for each family. Importing this fills the registry."""

from deploy.converter.ops import (  # noqa: F401
    activation,
    arithmetic,
    arrays,
    boxes,
    constants,
    convolution,
    functions,
    indexing,
    matrices,
    nms,
    normalisation,
    padding,
    pooling,
    proposals,
    quantisation,
    reduction,
    resize,
    roi_align,
    sampling,
    scattering,
    shapes,
)
from deploy.converter.ops.registry import LOWERINGS

__all__ = ["LOWERINGS"]
