"""What the converter tells a task and asks of it, and helpers that inspect a graph's outputs."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import onnx

from deploy.card import Card, Readout, Role, Stage
from deploy.converter.configs.labels import read_labels
from deploy.converter.configs.recipe import Recipe
from deploy.converter.graph.builder import Composite, Graph, Tensor
from deploy.converter.graph.shapes import describe
from deploy.errors import ConfigError

SHAPE_ONLY = ("Identity", "Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze")

Reading = tuple[list[Stage], Readout]


@dataclass
class Context:
    """What is known about a model apart from its graph."""

    roles: dict[str, Role]
    recipe: Recipe | None
    labels: list[str] = field(default_factory=list)  # the user's, in place of the config's
    has_priors: bool = False
    config_problem: str | None = None  # why there is no recipe, though there is a config
    config_was_named: bool = True  # or else it was only found beside the graph
    replaced: Recipe | None = None  # what the model's folder or card says, under a named config
    earlier: Card | None = None  # of a file that was exported before
    is_onnx: bool = False
    proto: onnx.ModelProto | None = None  # if the graph is only a view of it

    def picture_in(self, g: Graph) -> Tensor:
        return next(x for x in g.inputs if self.roles.get(x.name) == "pixels")


@dataclass(frozen=True)
class ReadoutFinder:
    """A task's part in export. Only `read` is required."""

    # Takes the batch size. A ModelError says why the graph exports but cannot predict.
    read: Callable[[Graph, Context, int], Reading]
    # Whether a graph shows that it is of this task, whatever its config says.
    recognises: Callable[[Graph], bool] = lambda g: False
    # Whether it is the likeliest task, for a config of one's own that names none.
    suits: Callable[[Graph, Context], bool] = lambda g, context: False
    # Makes labels match the readout's classes in a usual way, such as by dropping the background.
    align_labels: Callable[[list[str], Any], list[str]] = lambda labels, readout: labels
    read_labels: Callable[[Path], list[str]] = read_labels  # the file that --labels names
    # Export takes the task's operators apart, so a file keeps its stages and its readout.
    is_built_in: bool = False
    gives_a_map: bool = False  # whose size must follow the picture's
    takes_any_graph: bool = False  # even one that another task recognises
    # Edits a finished file for --single-input.
    make_single: Callable[[onnx.ModelProto, Card], None] = lambda model, card: None
    # The task's own settings for OpenVINO's model_api, if that can read the file's outputs.
    for_model_api: Callable[[onnx.ModelProto, Card], dict[str, object] | None] = (
        lambda model, card: None
    )


def mismatch(g: Graph, task: str) -> ConfigError:
    shapes = ", ".join(describe(output.shape) for output in g.outputs)
    return ConfigError(
        f"the config is for {task}, but the graph's outputs ({shapes}) are not. "
        "Give this model's own config with --config."
    )


def first_vector(g: Graph, batch: int, task: str, is_flat: bool) -> Tensor:
    """The first output with floats for each picture. `is_flat` asks that they lie on one axis."""
    for output in g.outputs:
        sides = output.shape[1:]
        fits = not is_flat or sum(side != 1 for side in sides) <= 1
        if output.is_float and sides and output.shape[0] in (batch, None) and fits:
            return output
    raise mismatch(g, task)


def behind(tensor: Tensor, ops: tuple[str, ...]) -> Tensor:
    while node := tensor.made_by(*ops):
        tensor = node.inputs[0]
    return tensor


def composite(g: Graph, tensor: Tensor, op: str) -> Composite | None:
    return next((c for c in g.composites if c.op == op and tensor in c.outputs), None)


def is_probability(g: Graph, tensor: Tensor) -> bool:
    while resize := composite(g, tensor, "resize") or composite(g, tensor, "resize_nearest"):
        tensor = resize.inputs[0]
    while node := tensor.made_by(*SHAPE_ONLY, "Transpose", "Resize", "Slice", "Clip"):
        if composite(g, tensor, "hard_sigmoid"):
            return True
        tensor = node.inputs[0]
    return tensor.made_by("Softmax", "Sigmoid", "HardSigmoid") is not None


def is_background(name: str) -> bool:
    return name.strip("_").lower() == "background"
