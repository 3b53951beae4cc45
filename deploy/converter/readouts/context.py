"""What is known about a model apart from its graph."""

from dataclasses import dataclass, field

import onnx

from deploy.card import Card, Role
from deploy.converter.configs.recipe import Recipe
from deploy.converter.graph.builder import Graph
from deploy.converter.graph.tensor import Tensor


@dataclass
class Context:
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
