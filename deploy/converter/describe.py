"""Write the card for a finished graph."""

from dataclasses import dataclass, field

from deploy.card import Card, Preprocess, Readout, Role, Stage, Task
from deploy.converter import detection, readout, stages
from deploy.converter.graph import Graph
from deploy.converter.inputs import channels_first, layout_of
from deploy.converter.labels import labels_for
from deploy.converter.tensor import Tensor
from deploy.errors import ConfigError, ModelError
from deploy.paddle.configs import canvas, preset_names
from deploy.paddle.configs.recipe import Recipe

_OWN_CONFIG = "Describe the pre-processing in a file of your own, and export again with --config."


@dataclass
class Context:
    """What is known about a model apart from its graph."""

    roles: dict[str, Role]
    recipe: Recipe | None
    labels: list[str] = field(default_factory=list)  # the user's, in place of the config's
    has_priors: bool = False
    config_problem: str | None = None  # why there is no recipe, though there is a config
    config_was_named: bool = True  # or else it was only found beside the graph
    earlier: Card | None = None  # of a file that was exported before


def make_card(g: Graph, context: Context) -> Card:
    """The graph's tensors must have their final names."""
    recipe = context.recipe
    picture = next((x for x in g.inputs if context.roles.get(x.name) == "pixels"), None)
    try:
        task, plan, found, problem = _read(g, context, picture)
    except ConfigError as error:
        if context.config_was_named:
            raise
        context.recipe, context.config_problem = None, str(error).partition(". ")[0]
        return make_card(g, context)
    if found and recipe:
        settings = {"threshold": recipe.threshold, "fallback_class": recipe.fallback_class}
        found = found.model_copy(update=settings)
    return Card(
        task=task,
        cannot_predict=_problem(g, context, picture) or problem,
        labels=labels_for(context.labels, recipe, found, task == "segmentation"),
        batch=picture.dims[0] if picture else 1,
        inputs=context.roles,
        preprocess=_preprocess(recipe, picture) if recipe and picture else None,
        natives=stages.natives_of(g),
        stages=plan,
        readout=found,
    )


def _read(
    g: Graph, context: Context, picture: Tensor | None
) -> tuple[Task | None, list[Stage], Readout | None, str | None]:
    """The task, the stages, the readout, and why there is no readout if the graph is the cause."""
    recipe, earlier = context.recipe, context.earlier
    is_known_detector = earlier is not None and earlier.task == "detection" and earlier.readout
    has_nms = is_known_detector or any(part.op == "nms" for part in g.composites)
    task = recipe.task if recipe else "detection" if has_nms else None
    if task and has_nms and task != "detection":
        raise readout.mismatch(g, task)
    if earlier and is_known_detector:
        return task, earlier.stages, earlier.readout, None
    if picture is None or task is None:
        return task, stages.whole_network(g, g.outputs), None, None

    batch = picture.dims[0]
    if recipe and task != "detection":
        is_mask = task == "segmentation"
        target, found = (
            readout.read_mask(g, batch) if is_mask else readout.read_vector(g, recipe, batch)
        )
        return task, stages.whole_network(g, [target]), found, None
    if not has_nms and len(g.outputs) == 1 and g.outputs[0].shape[:-1] == (batch,):
        raise readout.mismatch(g, task)
    try:
        suppression = recipe.suppression if recipe else None
        targets, found = detection.read_detections(
            g, context.roles, batch, suppression, context.has_priors
        )
        return task, stages.cut_detector(g, targets), found, None
    except ModelError as error:
        return task, stages.whole_network(g, g.outputs), None, str(error)


def _problem(g: Graph, context: Context, picture: Tensor | None) -> str | None:
    if picture is None or channels_first(picture.shape)[1] not in (1, 3):
        return "it takes no grey or colour picture. Run the file with OpenVINO directly."
    if context.config_problem:
        return f"its config is not understood: {context.config_problem}. {_OWN_CONFIG}"
    if unknown := [x.name for x in g.inputs if x.name not in context.roles]:
        return (
            f"nothing says what to give its input '{unknown[0]}'. Name its role under `inputs` in "
            "a config of your own, or run the file with OpenVINO directly."
        )
    if context.recipe is None:
        return (
            "it was exported without a config, so its pre-processing is unknown. Export it again "
            f"with --config and a file or a preset ({', '.join(preset_names())})."
        )
    return None


def _preprocess(recipe: Recipe, picture: Tensor) -> Preprocess:
    _, channels, height, width = (side or 0 for side in channels_first(picture.shape))
    return canvas.preprocess(recipe, (height, width), layout_of(picture.shape), channels)
