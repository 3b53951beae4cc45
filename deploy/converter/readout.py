"""Work out from a graph's last nodes where its answer is, and in what form."""

import numpy as np

from deploy.card import Readout, Task, Values
from deploy.converter.graph import Graph
from deploy.converter.inputs import channels_first
from deploy.converter.tensor import Composite, Tensor, describe
from deploy.errors import ConfigError
from deploy.paddle.configs.recipe import Recipe

_SHAPE_ONLY = ("Identity", "Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze")
# The transposition that brings the classes to each axis.
_RELAYOUT = {1: [0, 3, 1, 2], 3: [0, 2, 3, 1]}


def mismatch(g: Graph, task: Task) -> ConfigError:
    shapes = ", ".join(describe(output.shape) for output in g.outputs)
    return ConfigError(
        f"the config is for {task}, but the graph's outputs ({shapes}) are not. "
        "Give this model's own config with --config."
    )


def read_vector(g: Graph, recipe: Recipe, batch: int) -> tuple[Tensor, Readout]:
    """The output of a classifier or an embedding model."""
    for output in g.outputs:
        sides = output.shape[1:]
        is_flat = sum(side != 1 for side in sides) <= 1 or recipe.task == "embedding"
        if output.is_float and sides and output.shape[0] in (batch, None) and is_flat:
            break
    else:
        raise mismatch(g, recipe.task)
    if recipe.task == "embedding":
        values: Values = "raw_unit_vector" if recipe.unit_length else "vector"
        return output, Readout(tensors=[output.name], values=values)

    classes = None if None in sides else output.row_size
    values = "independent_logits" if recipe.multi_label or classes == 1 else "logits"
    if _is_probability(g, output):
        values = "probabilities"
    return output, Readout(tensors=[output.name], values=values, classes=classes)


def read_mask(g: Graph, batch: int) -> tuple[Tensor, Readout]:
    """The class scores behind a segmenter's first output, from which the runtime picks."""
    output = g.outputs[0]
    if output.rank not in (3, 4) or output.shape[0] not in (batch, None):
        raise mismatch(g, "segmentation")
    argmax = _behind(output, _SHAPE_ONLY).made_by("ArgMax")
    if argmax and argmax.inputs[0].rank == 4:
        scores, axis = argmax.inputs[0], argmax.inputs[0].axis(argmax.attrs.get("axis", 0))
    elif argmax or not output.is_float:
        return output, Readout(tensors=[output.name], values="labels")
    else:
        scores, axis = output, 3 if _has_classes_last(g, output) else 1

    if scores.rank == 3 or scores.shape[axis] == 1:
        values: Values = "probabilities" if _is_probability(g, scores) else "independent_logits"
        return scores, Readout(tensors=[scores.name], values=values, classes=2)
    # Neither a softmax nor a transposition changes which class wins.
    while True:
        softmax, node = _composite(g, scores, "softmax"), scores.made_by("Transpose")
        if softmax and softmax.attrs["axis"] == axis:
            scores = softmax.inputs[0]
        elif node and node.attrs.get("perm") == _RELAYOUT.get(axis):
            scores, axis = node.inputs[0], node.attrs["perm"][axis]
        else:
            break
    classes = scores.shape[axis]
    return scores, Readout(tensors=[scores.name], values="logits", classes=classes, class_axis=axis)


def _has_classes_last(g: Graph, scores: Tensor) -> bool:
    """Whether [n, a, b, c] has its classes last: a and b then have the picture's proportions."""
    picture = next(x for x in g.inputs if x.rank == 4)
    height_in, width_in = channels_first(picture.shape)[2:]
    if scores.rank != 4 or not (scores.is_static and height_in and width_in):
        return False
    _, a, b, c = scores.dims
    ratio = np.log(width_in / height_in)
    return bool(abs(np.log(b / a) - ratio) < abs(np.log(c / b) - ratio))


def _behind(tensor: Tensor, ops: tuple[str, ...]) -> Tensor:
    while node := tensor.made_by(*ops):
        tensor = node.inputs[0]
    return tensor


def _composite(g: Graph, tensor: Tensor, op: str) -> Composite | None:
    return next((c for c in g.composites if c.op == op and tensor in c.outputs), None)


def _is_probability(g: Graph, tensor: Tensor) -> bool:
    while resize := _composite(g, tensor, "resize"):
        tensor = resize.inputs[0]
    tensor = _behind(tensor, (*_SHAPE_ONLY, "Transpose", "Resize", "Slice", "Clip"))
    return tensor.made_by("Softmax", "Sigmoid", "HardSigmoid") is not None
