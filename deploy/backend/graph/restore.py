"""Give OpenVINO back its own operators where opset 10 forced a composition."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from inspect import signature

import numpy as np

from deploy.backend.graph.editing import fold_constants, model_of, outputs_by_name, substitute
from deploy.backend.openvino_api import Operand, Value, ops, ov
from deploy.card import Restorable
from deploy.geometry import windows

_LEAST_SIDE = 1e-3  # pixels


def _resize(
    x: ov.Output,
    *computed: ov.Output,
    convention: str,
    size: list[int | None] | None = None,
    scales: list[float] | None = None,
) -> ov.Node:
    """`computed` gives the sides that `size` leaves open."""
    # Over all four axes: that is the form which the plugins have fast kernels for.
    resize = partial(ops.interpolate, mode="linear_onnx", coordinate_transformation_mode=convention)
    if scales and x.partial_shape.is_static:
        scaled = np.multiply(list(x.shape)[2:], scales)
        size = None if (scaled % 1).any() else scaled.astype(int).tolist()
    if not size:
        factors = np.array([1, 1, *(scales or ())], np.float32)
        return resize(x, factors, shape_calculation_mode="scales")
    given = iter(computed)
    sides = [side or next(given) for side in size]
    return resize(x, _with_sides(x, sides), shape_calculation_mode="sizes")


def _with_sides(x: ov.Output, sides: Sequence[int | Value]) -> Operand:
    """Its shape with another height and width. What is fixed stays so for OpenVINO too."""
    leading = [
        side.get_length() if side.is_static else ops.gather(ops.shape_of(x), np.array([axis]), 0)
        for axis, side in enumerate(list(x.partial_shape)[:2])
    ]
    parts = [np.array([side]) if isinstance(side, int) else side for side in (*leading, *sides)]
    is_known = all(isinstance(part, np.ndarray) for part in parts)
    return np.concatenate(parts) if is_known else ops.concat(parts, 0)


def _resize_nearest(x: ov.Output, rows: ov.Output, columns: ov.Output) -> ov.Node | None:
    """Only where pixels are repeated evenly: otherwise OpenVINO picks others than Paddle."""
    if any(each.partial_shape.is_dynamic for each in (x, rows, columns)):
        return None
    for picks, side in ((rows, x.shape[2]), (columns, x.shape[3])):
        repeats = np.arange(side).repeat(picks.shape[0] // side)
        if (known := _folded(picks)) is None or not np.array_equal(known, repeats):
            return None
    size = _with_sides(x, [ops.shape_of(rows), ops.shape_of(columns)])
    return ops.interpolate(
        x,
        size,
        "nearest",
        "sizes",
        coordinate_transformation_mode="asymmetric",
        nearest_mode="floor",
    )


def _folded(output: ov.Output) -> np.ndarray | None:
    """Its value, if that follows from constants and fixed shapes."""
    before, pending = set(), [output.get_node()]
    while pending:
        if (node := pending.pop()) not in before:
            before.add(node)
            pending += [value.get_node() for value in node.input_values()]
    part = model_of([output], [x for x in before if x.get_type_name() == "Parameter"]).clone()
    fold_constants(part)
    source = part.get_results()[0].input_value(0).get_node()
    return np.array(source.data) if source.get_type_name() == "Constant" else None


def _range(count: ov.Output) -> ov.Node:
    return ops.range(np.int64(0), ops.squeeze(count, np.array([0])), np.int64(1), "i64")


def _pad_to(x: ov.Output, *, least: list[int], most_added: list[int]) -> Value:
    """Zeros below and to the right, for the few pictures that are smaller than a window."""
    if x.partial_shape.is_static and all(np.greater_equal(list(x.shape)[2:], least)):
        return x
    short = ops.subtract(np.array(least), ops.gather(ops.shape_of(x), np.array([2, 3]), 0))
    added = ops.minimum(ops.maximum(short, np.int64(0)), np.array(most_added))
    ends = ops.concat([np.zeros(2, np.int64), added], 0)
    return ops.pad(x, np.zeros(4, np.int64), ends, "constant")


def _pool(
    x: ov.Output,
    *,
    kernel: list[int],
    strides: list[int],
    pads: list[int],
    is_max: bool,
    ceil_mode: bool,
    exclusive: bool,
) -> ov.Node | None:
    """The file pads for the worst size. For one size, that is seldom needed."""
    if x.partial_shape.is_dynamic:
        return None
    before, after = np.array(pads[:2]), np.array(pads[2:])
    axes = zip(list(x.shape)[2:], kernel - before - after, strides, strict=True)
    overhang = np.array([windows.overhang(*axis, ceil_mode) for axis in axes])
    is_even = not (overhang.any() or (after > before).any())
    if (np.maximum(before, after + overhang) >= kernel).any() or not (
        is_max or exclusive or is_even
    ):
        return None
    ends = before.tolist(), (after + overhang).tolist()
    if is_max:
        return ops.max_pool(x, strides, [1, 1], *ends, kernel)
    return ops.avg_pool(x, strides, *ends, kernel, exclusive)


def _adaptive_pool(x: ov.Output, *, size: list[int], is_max: bool) -> ov.Node | None:
    if x.partial_shape.is_dynamic:
        sides = np.array(size)
        return ops.adaptive_max_pool(x, sides, "i32") if is_max else ops.adaptive_avg_pool(x, sides)
    # Not every device has those two.
    kernel, rest = (part.tolist() for part in np.divmod(list(x.shape)[2:], size))
    if not any(rest):
        rules = {"is_max": is_max, "ceil_mode": False, "exclusive": True}
        return _pool(x, kernel=kernel, strides=kernel, pads=[0] * 4, **rules)
    if is_max:
        return None
    y: Value = x
    for side, count, there, back in (
        (x.shape[3], size[1], [0, 3, 1, 2], [0, 2, 3, 1]),
        (x.shape[2], size[0], [0, 2, 1, 3], [0, 2, 1, 3]),
    ):
        weights = windows.adaptive_means(side, count).astype(np.float32)[..., None, None]
        pooled = ops.convolution(ops.transpose(y, there), weights, [1, 1], [0, 0], [0, 0], [1, 1])
        y = ops.transpose(pooled, back)
    return y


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


# One that gives None leaves the file's own nodes, and one that gives its input removes them.
_BUILDERS: dict[str, Callable[..., Value | None]] = {
    "resize": _resize,
    "resize_nearest": _resize_nearest,
    "range": _range,
    "pad_to": _pad_to,
    "pool": _pool,
    "adaptive_pool": _adaptive_pool,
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
        node = _BUILDERS[hint.op](*(tensors[name] for name in hint.inputs), **hint.attrs)
        if node is None:
            continue
        old, new = tensors[hint.output], node.output(0) if isinstance(node, ov.Node) else node
        if new is node:  # it keeps its own names alone, since it may be the model's input
            for reader in old.get_target_inputs():
                reader.replace_source_output(new)
        else:
            substitute(old, new)
        if old.partial_shape.is_dynamic and new.partial_shape.is_static:
            model.validate_nodes_and_infer_types()  # later builders go by which shapes are fixed
        tensors |= dict.fromkeys(new.get_names(), new)
    model.validate_nodes_and_infer_types()


def _is_understood(hint: Restorable) -> bool:
    """A later release may hint at more. The file's own nodes give the same answer."""
    try:
        signature(_BUILDERS[hint.op]).bind(*hint.inputs, **hint.attrs)
    except (KeyError, TypeError):
        return False
    return not hint.model_extra
