"""Give OpenVINO back its own operators where opset 10 forced a composition."""

from collections.abc import Callable
from typing import Any

import numpy as np

from deploy.card import Native
from deploy.runtime.openvino_api import ops
from deploy.runtime.surgery import outputs_by_name, substitute

_LEAST_SIDE = 1e-3  # pixels


def _resize(x: Any, *, size: list[int], convention: str) -> Any:
    # Over all four axes: that is the form which the plugins have fast kernels for.
    sides = np.array([x.shape[0], x.shape[1], *size])
    return ops.interpolate(
        x, sides, "linear_onnx", "sizes", coordinate_transformation_mode=convention
    )


def _normalize_l2(x: Any, *, axes: list[int], epsilon: float, mode: str) -> Any:
    node = ops.normalize_l2(x, np.array(axes), epsilon, mode)
    node.set_attribute("eps_mode", mode)  # the Python wrapper loses it
    return node


def _deformable_conv(
    x: Any,
    offset: Any,
    weights: Any,
    mask: Any = None,
    *,
    strides: list[int],
    paddings: list[int],
    dilations: list[int],
    groups: int,
    deformable_groups: int,
) -> Any:
    return ops.deformable_convolution(
        x, offset, weights, strides, paddings, paddings, dilations, mask, group=groups,
        deformable_group=deformable_groups, bilinear_interpolation_pad=True,
    )  # fmt: skip


def _roi_align(
    x: Any, rois: Any, *, pooled: list[int], scale: float, samples: int, aligned: bool
) -> Any:
    picture = ops.broadcast(np.int32(0), ops.gather(ops.shape_of(rois), np.array([0]), 0))
    if aligned and not samples:  # with no area there are no samples, and their mean would be NaN
        low, high = ops.split(rois, 1, 2).outputs()
        rois = ops.concat([low, ops.maximum(high, ops.add(low, np.float32(_LEAST_SIDE)))], 1)
    mode = "half_pixel_for_nn" if aligned else "asymmetric"
    return ops.roi_align(x, rois, picture, *pooled, samples, scale, "avg", mode)


_BUILDERS: dict[str, Callable[..., Any]] = {
    "resize": _resize,
    "hard_swish": ops.hswish,
    "normalize_l2": _normalize_l2,
    "deformable_conv": _deformable_conv,
    "roi_align": _roi_align,
}


def restore_natives(model: Any, natives: list[Native]) -> None:
    tensors = outputs_by_name(model)
    for native in natives:
        node = _BUILDERS[native.op](*(tensors[name] for name in native.inputs), **native.attrs)
        old = tensors[native.output]
        substitute(old, node.output(0))
        tensors |= dict.fromkeys(node.output(0).get_names(), node.output(0))
    model.validate_nodes_and_infer_types()
