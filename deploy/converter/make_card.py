"""Write the card for a finished graph, with a label for each of its classes."""

import logging
from typing import Literal

from deploy.card import Card, Nms, Readout, Stage, Task
from deploy.converter.configs import preset_names
from deploy.converter.configs.recipe import Recipe
from deploy.converter.graph.builder import Graph, Tensor
from deploy.converter.inputs import channels_first, preprocess_of
from deploy.converter.readouts import reader_of, stages
from deploy.converter.readouts.base import Context, mismatch
from deploy.errors import ConfigError, ModelError
from deploy.support.wording import counted
from deploy.task_table import TASKS

log = logging.getLogger(__name__)

_OWN_CONFIG = "Describe the pre-processing in a file of your own, and export again with --config."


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
        found = found.model_copy(update={"threshold": recipe.threshold})
    image = picture if _takes_picture(picture) else None
    return Card(
        task=task,
        cannot_predict=_problem(g, context, picture) or problem,
        ends_before=_ends_before(g, plan),
        labels=choose_labels(context, task, found),
        batch=picture.side(0) if picture else 1,
        inputs=context.roles,
        preprocess=preprocess_of(recipe, image) if recipe and image else None,
        restorable=stages.restorable_in(g),
        stages=plan,
        readout=found,
    )


def _read(
    g: Graph, context: Context, picture: Tensor | None
) -> tuple[Task | None, list[Stage], Readout | None, str | None]:
    """The task, the stages, the readout, and why there is no readout if the graph is the cause."""
    earlier, recipe = context.earlier, context.recipe
    is_built_in = earlier and earlier.readout and reader_of(str(earlier.task)).is_built_in
    kept = earlier if is_built_in and not (recipe and recipe.states_decoding) else None
    recognised = kept.task if kept else next((x for x in TASKS if reader_of(x).recognises(g)), None)
    task = (recipe.task or recognised or _likely_task(g, context)) if recipe else recognised
    if task and recognised not in (None, task):
        if not reader_of(task).takes_any_graph:
            raise mismatch(g, task)
        kept = None
    if kept:
        return task, kept.stages, kept.readout, None
    problem = None
    if picture is not None and task:
        try:
            return task, *reader_of(task).read(g, context, picture.side(0)), None
        except ModelError as error:
            problem = str(error)
    return task, stages.whole_network(g, g.outputs), None, problem


def _problem(g: Graph, context: Context, picture: Tensor | None) -> str | None:
    if not _takes_picture(picture):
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


def _takes_picture(picture: Tensor | None) -> bool:
    return picture is not None and channels_first(picture.shape)[1] in (1, 3)


def _ends_before(g: Graph, plan: list[Stage]) -> Literal["NMS", "polygon NMS"] | None:
    outputs = {x.name: x for x in g.outputs}
    for stage in plan:
        if isinstance(stage, Nms) and outputs.keys() >= set(stage.inputs):
            if stage.suppression.method == "none":
                return None
            is_rotated = outputs[stage.inputs[0]].shape[2:] == (8,) and not stage.layout
            return "polygon NMS" if is_rotated else "NMS"
    return None


def _likely_task(g: Graph, context: Context) -> Task:
    if (replaced := context.replaced) and replaced.task and not replaced.problems:
        return replaced.task
    task = next(x for x in TASKS if reader_of(x).suits(g, context))
    log.warning("The config names no task, so `task: %s` is assumed.", task)
    return task


def choose_labels(context: Context, task: str | None, readout: Readout | None) -> list[str]:
    """The user's, which must fit exactly; or else the config's; or else the model's own."""
    recipe, classes = context.recipe, readout.classes if readout else None
    if context.labels:
        labels = _aligned(context.labels, task, readout)
        if classes not in (None, len(labels)):
            raise ConfigError(f"--labels gives {_counts(labels, classes)}")
        return labels
    if recipe is None:
        return []
    replaced = context.replaced
    labels = config_labels(recipe, task, readout)
    is_alike = replaced and replaced.task in (None, task)
    if not labels and replaced and is_alike and (kept := config_labels(replaced, task, readout)):
        return kept
    listed = _aligned(recipe.labels, task, readout)
    if recipe.missing_labels and not listed:
        log.warning("%s is not beside the config; give it with --labels.", recipe.missing_labels)
    elif listed and not labels:
        log.warning(
            "The config has %s. The classes are numbered instead; name them with --labels.",
            _counts(listed, classes),
        )
    elif len(labels) < len(listed):
        log.warning(
            "The config has %s. The classes get the first labels, as in Paddle's scripts. If those "
            "are wrong, give others with --labels.",
            _counts(listed, classes),
        )
    return labels


def config_labels(recipe: Recipe, task: str | None, readout: Readout | None) -> list[str]:
    """A config's labels, one for each class; or none, if there is no telling which are meant."""
    labels, classes = _aligned(recipe.labels, task, readout), readout.classes if readout else None
    if classes is None or len(labels) == classes:
        return labels
    return labels[:classes] if len(labels) > classes and not recipe.preset else []


def _aligned(labels: list[str], task: str | None, readout: Readout | None) -> list[str]:
    if not (labels and task and readout) or readout.classes in (None, len(labels)):
        return labels
    return reader_of(task).align_labels(labels, readout)


def _counts(labels: list[str], classes: int | None) -> str:
    in_model = counted(classes or 0, "class", "classes")
    return f"{counted(len(labels), 'label')}, but the model has {in_model}"
