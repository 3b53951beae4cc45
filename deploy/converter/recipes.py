"""Choose what describes a model: the user's config, the model's own, its metadata, or its graph."""

import logging

import onnx

from deploy.converter import configs, ppocr_graphs, re_export
from deploy.converter.configs import metadata, paddleocr
from deploy.converter.configs.recipe import Recipe
from deploy.converter.graph.shapes import shape_of
from deploy.converter.onnx import reader as onnx_reader
from deploy.converter.source import SourceModel
from deploy.errors import ConfigError, NotUnderstoodError
from deploy.support.files import PathLike

log = logging.getLogger(__name__)


def choose(source: SourceModel, named: PathLike | None) -> tuple[Recipe | None, str | None]:
    """The recipe as far as it could be read, and what in it is not understood."""
    recipe, problem = configs.read_leniently(named, source.config)
    if source.proto and (named or not source.card):
        try:
            recipe = _with_metadata(recipe, source.proto)
        except NotUnderstoodError as error:
            if recipe is None or recipe.preset:
                return None, str(error)
    if recipe.preset if recipe else not (problem or source.card):
        recipe = _of_ppocr(source, recipe.preset if recipe else None) or recipe
    elif recipe and recipe.keys == {"task"}:
        own = configs.read_leniently(None, source.config)[0] or _of_ppocr(source, None)
        recipe = (own and paddleocr.undecoded(own, recipe.task)) or recipe
    if source.proto and recipe and (recipe.preset or not recipe.labels):
        recipe.labels = metadata.names_in(onnx_reader.metadata_of(source.proto)) or recipe.labels
    return recipe, problem


def in_metadata(model: onnx.ModelProto, own: Recipe | None = None) -> Recipe | None:
    traits = metadata.Traits(
        onnx_reader.metadata_of(model),
        {node.op_type for node in model.graph.node},
        shape_of(model.graph.output[0].type),
        any(None in x.shape[2:] for x in onnx_reader.inputs_of(model).values()),
    )
    return metadata.read(traits, own.stated_size if own else None)


def _with_metadata(given: Recipe | None, model: onnx.ModelProto) -> Recipe | None:
    """The user's own config comes before the metadata, and a preset, which only guesses, after."""
    if given and not given.is_own:
        return given
    own = None if given is None or given.preset else given
    if (told := in_metadata(model, own)) is None:
        return given
    if given and given.preset:
        if given.task != told.task and given.preset != "yolov8":  # which is any of Ultralytics'
            return given
        log.warning("The file says what it is, so the preset %s is not used.", given.preset)
    return metadata.beneath(own, told) if own else told


def _of_ppocr(source: SourceModel, preset: str | None) -> Recipe | None:
    parameters = source.program.parameters.values() if source.program else ()
    traits = ppocr_graphs.Traits(
        {name: x.shape for name, x in source.inputs.items()},
        list(source.operators.values()),
        onnx_reader.weight_shapes(source.proto) if source.proto else {x.shape for x in parameters},
        bool(source.proto and "character" in onnx_reader.metadata_of(source.proto)),
    )
    return ppocr_graphs.recipe_for(traits, preset)


def replaced(source: SourceModel, recipe: Recipe) -> Recipe | None:
    """What the model says of itself, where a named config takes the place of that."""
    try:
        own = (
            re_export.as_recipe(source.card)
            if source.card
            else configs.read_leniently(None, source.config)[0]
        )
    except ConfigError:  # a fault in it is one reason to name another
        return None
    # No config of one's own can say that a map holds anomaly scores.
    if own and own.opening and recipe.is_own and recipe.task in (None, own.task):
        recipe.threshold, recipe.opening = own.threshold, own.opening
    return own
