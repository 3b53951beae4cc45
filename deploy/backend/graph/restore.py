"""Give OpenVINO back its own operators where opset 10 forced a composition."""

from collections.abc import Callable, Iterable
from inspect import signature

import numpy as np

from deploy.backend.graph.editing import outputs_by_name, substitute
from deploy.backend.openvino_api import Value, ops, ov
from deploy.card import Restorable

_LEAST_SIDE = 1e-3  # pixels


def _resize(x: ov.Output, *, size: list[int], convention: str) -> ov.Node:
    # Over all four axes: that is the form which the plugins have fast kernels for.
    sides = np.array([x.shape[0], x.shape[1], *size])
    return ops.interpolate(
        x, sides, "linear_onnx", "sizes", coordinate_transformation_mode=convention
    )


def _normalize_l2(x: ov.Output, *, axes: list[int], epsilon: float, mode: str) -> ov.Node:
    node = ops.normalize_l2(x, np.array(axes), epsilon, mode)
    node.set_attribute("eps_mode", mode)  # the Python wrapper loses it
    return node


def _deformable_conv(
    x: ov.Output,
    offset: ov.Output,
    weights: ov.Output,
    mask: ov.Output | None = None,
    *,
    strides: list[int],
    paddings: list[int],
    dilations: list[int],
    groups: int,
    deformable_groups: int,
) -> ov.Node:
    return ops.deformable_convolution(
        x,
        offset,
        weights,
        strides,
        paddings,
        paddings,
        dilations,
        mask,
        group=groups,
        deformable_group=deformable_groups,
        bilinear_interpolation_pad=True,
    )


def _roi_align(
    x: ov.Output, rois: Value, *, pooled: list[int], scale: float, samples: int, aligned: bool
) -> ov.Node:
    picture = ops.broadcast(np.int32(0), ops.gather(ops.shape_of(rois), np.array([0]), 0))
    if aligned and not samples:  # with no area there are no samples, and their mean would be NaN
        low, high = ops.split(rois, 1, 2).outputs()
        rois = ops.concat([low, ops.maximum(high, ops.add(low, np.float32(_LEAST_SIDE)))], 1)
    mode = "half_pixel_for_nn" if aligned else "asymmetric"
    return ops.roi_align(x, rois, picture, *pooled, samples, scale, "avg", mode)


def _grid_sample(
    x: ov.Output, grid: ov.Output, *, mode: str, padding_mode: str, align_corners: bool
) -> ov.Node:
    settings = {"mode": mode, "padding_mode": padding_mode, "align_corners": align_corners}
    return ops.grid_sample(x, grid, settings)


def _hard_swish(x: ov.Output) -> ov.Node:
    return ops.hswish(x)


def _hard_sigmoid(x: ov.Output, *, alpha: float, beta: float) -> ov.Node:
    return ops.hard_sigmoid(x, np.float32(alpha), np.float32(beta))


_BUILDERS: dict[str, Callable[..., ov.Node]] = {
    "resize": _resize,
    "hard_sigmoid": _hard_sigmoid,
    "hard_swish": _hard_swish,
    "normalize_l2": _normalize_l2,
    "deformable_conv": _deformable_conv,
    "roi_align": _roi_align,
    "grid_sample": _grid_sample,
}


def restore_operators(model: ov.Model, hints: Iterable[Restorable]) -> None:
    tensors = outputs_by_name(model)
    for hint in filter(_is_understood, hints):
        new = _BUILDERS[hint.op](*(tensors[name] for name in hint.inputs), **hint.attrs).output(0)
        substitute(tensors[hint.output], new)
        tensors |= dict.fromkeys(new.get_names(), new)
    model.validate_nodes_and_infer_types()


def _is_understood(hint: Restorable) -> bool:
    """A later release may hint at more. The file's own nodes give the same answer."""
    try:
        signature(_BUILDERS[hint.op]).bind(*hint.inputs, **hint.attrs)
    except (KeyError, TypeError):
        return False
    return not hint.model_extra
