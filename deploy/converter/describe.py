"""Write the card for a finished graph."""

import logging
from dataclasses import dataclass

from deploy.card import Card, Preprocess, Readout, Role
from deploy.converter import detection, readout, stages
from deploy.converter.graph import Graph
from deploy.converter.inputs import channels_first, layout_of
from deploy.converter.tensor import Tensor
from deploy.errors import ConfigError, ModelError
from deploy.paddle.configs import preset_names
from deploy.paddle.configs.recipe import Recipe

log = logging.getLogger(__name__)


@dataclass
class Context:
    """What is known about a model apart from its graph."""

    roles: dict[str, Role]
    recipe: Recipe | None
    labels: list[str] | None  # given by the user, in place of the config's
    has_priors: bool = False


def make_card(g: Graph, context: Context) -> Card:
    """The graph's tensors must have their final names."""
    recipe, roles = context.recipe, context.roles
    picture = next((x for x in g.inputs if roles.get(x.name) == "pixels"), None)
    batch = picture.dims[0] if picture else 1
    has_nms = any(part.op == "nms" for part in g.composites)
    task = recipe.task if recipe else "detection" if has_nms else None
    problem = _problem(g, context, picture)

    found: Readout | None = None
    plan = stages.whole_network(g, g.outputs)
    if recipe and has_nms and task != "detection":
        raise readout.mismatch(g, recipe.task)
    if picture and task == "detection":
        if not has_nms and len(g.outputs) == 1 and g.outputs[0].shape[:-1] == (batch,):
            raise readout.mismatch(g, task)
        try:
            suppression = recipe.suppression if recipe else None
            targets, found = detection.read_detections(
                g, roles, batch, suppression, context.has_priors
            )
            plan = stages.cut_detector(g, targets)
        except ModelError as error:
            problem = problem or str(error)
    elif picture and recipe:
        is_mask = task == "segmentation"
        target, found = (
            readout.read_mask(g, batch) if is_mask else readout.read_vector(g, recipe, batch)
        )
        plan = stages.whole_network(g, [target])

    return Card(
        task=task,
        cannot_predict=problem,
        labels=_labels(context, found),
        batch=batch,
        inputs=roles,
        preprocess=_preprocess(recipe, picture) if recipe and picture else None,
        natives=stages.natives_of(g),
        stages=plan,
        readout=found,
    )


def _problem(g: Graph, context: Context, picture: Tensor | None) -> str | None:
    if picture is None or channels_first(picture.shape)[1] not in (1, 3):
        return "it takes no grey or colour picture. Run the file with OpenVINO directly."
    if unknown := [x.name for x in g.inputs if x.name not in context.roles]:
        return f"nothing says what to give its input '{unknown[0]}'. Run it with OpenVINO directly."
    if context.recipe is None:
        return (
            "it was exported without a config, so its pre-processing is unknown. Export it again "
            f"with --config and a file or a preset ({', '.join(preset_names())})."
        )
    return None


def _preprocess(recipe: Recipe, picture: Tensor) -> Preprocess:
    _, channels, height, width = (side or 0 for side in channels_first(picture.shape))
    return recipe.preprocess((height, width), layout_of(picture.shape), channels)


def _labels(context: Context, found: Readout | None) -> list[str]:
    labels = context.labels or (context.recipe.labels if context.recipe else [])
    if not labels or found is None or found.classes in (None, len(labels)):
        return labels
    if found.first_class and len(labels) - 1 == found.classes:
        return labels[1:]  # the list names the background too
    is_mask = context.recipe is not None and context.recipe.task == "segmentation"
    if is_mask and len(labels) == 1 and found.classes == 2 and found.values != "logits":
        return ["background", *labels]
    counts = f"{len(labels)} labels, but the model has {found.classes} classes"
    if context.labels:
        raise ConfigError(f"--labels gives {counts}")
    log.warning("The config has %s. Classes go by number; name them with --labels.", counts)
    return []
