"""`deploy.export`: read, lower, optimise, describe, check, write."""

import gc
import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import onnx
from pydantic import PositiveInt, TypeAdapter, ValidationError

from deploy.card import Card, Restorable, Size, Subgraph, checksum
from deploy.converter import configs, model_api, overrides, re_export
from deploy.converter.configs import canvas
from deploy.converter.configs.labels import read_labels
from deploy.converter.configs.recipe import Recipe
from deploy.converter.configs.transforms import Pair
from deploy.converter.graph import serialise
from deploy.converter.inputs import Build, Inputs, build_at, roles_of
from deploy.converter.lower import check_operators, lower
from deploy.converter.make_card import make_card
from deploy.converter.onnx import reader as onnx_reader
from deploy.converter.paddle import folder
from deploy.converter.paddle.program import Declared, Program
from deploy.converter.passes import optimise
from deploy.converter.readouts import reader_of
from deploy.converter.readouts.base import Context
from deploy.errors import ConfigError, ModelError, NotUnderstoodError
from deploy.support.atomic import atomic_write
from deploy.support.files import PathLike

log = logging.getLogger(__name__)

# A collection walks all the caller's objects, which takes longer than a small model's export.
_WEIGHTS_WORTH_COLLECTING = 1_000_000


@dataclass
class _SourceModel:
    """A model of either kind, read but not yet converted."""

    inputs: dict[str, Declared]
    build: Build
    program: Program | None = None
    config: Path | None = None
    proto: onnx.ModelProto | None = None
    keeps_nodes: bool = False
    card: Card | None = None  # if it is a file of our own


def export(
    model: PathLike,
    output: PathLike,
    size: tuple[int, int] | int | None = None,
    *,
    batch: int | None = None,
    config: PathLike | None = None,
    labels: PathLike | Sequence[str] | None = None,
    keep_opset: bool = False,
    network_only: bool = False,
    single_input: bool = False,
) -> Path:
    """Convert a Paddle inference model, or an ONNX file, to opset-10 ONNX with a card.

    `size` is (height, width). `config` is a file or a preset's name, and `labels` a file or a
    list. Gives the path written; on failure, a file that was there stays as it was.
    """
    path = Path(output)
    if path.suffix.lower() != ".onnx" or path.is_dir():
        raise ConfigError(f"the output must be a file ending in .onnx, not {path}")
    try:
        size, batch = TypeAdapter(tuple[Pair | None, PositiveInt | None]).validate_python(
            (size, batch)
        )
    except ValidationError as error:
        raise ConfigError(
            "the size must be (height, width) and the batch a whole number, all above 0, "
            f"not {size} and {batch}"
        ) from error
    if network_only and (keep_opset or single_input):
        other = "--keep-opset" if keep_opset else "--single-input"
        raise ConfigError(f"--network-only and {other} cannot be combined")

    source = _read(model, keep_opset, config)
    proto, card = _convert(source, size, batch, config, labels, network_only)
    _finish(proto, card, source.card, single_input)
    del source
    # A graph is full of cycles. Collecting it here keeps one copy of the weights out of the peak.
    if sum(math.prod(x.dims) for x in proto.graph.initializer) > _WEIGHTS_WORTH_COLLECTING:
        gc.collect()
    with atomic_write(path) as temporary:
        temporary.write_bytes(proto.SerializeToString())
        del proto
        serialise.add_checksum(temporary)
        serialise.check(temporary)
    return path


def _read(model: PathLike, keep_opset: bool, named: PathLike | None) -> _SourceModel:
    if Path(model).suffix.lower() == ".onnx":
        proto = onnx_reader.load(Path(model))
        checksum.check_onnx(Path(model))  # or a new checksum would vouch for the damage
        card = re_export.card_in(proto, model)
        if not (keep_opset or card):
            with _adding_config_problems(named, None):
                onnx_reader.check_operators(proto)
        build = partial(onnx_reader.view if keep_opset else onnx_reader.rebuild, proto)
        declared = onnx_reader.inputs_of(proto)
        return _SourceModel(declared, build, proto=proto, keeps_nodes=keep_opset, card=card)
    files = folder.locate(model)
    if keep_opset:
        raise ConfigError("--keep-opset is for ONNX input; a Paddle model has no opset to keep")
    program, config = folder.read_model(files), configs.config_beside(files.folder)
    with _adding_config_problems(named, config):
        check_operators(program)
    return _SourceModel(program.inputs, partial(lower, program), program, config)


@contextmanager
def _adding_config_problems(named: PathLike | None, beside: Path | None) -> Iterator[None]:
    """Add the config's problems to a refusal, so that the user learns of all at once."""
    try:
        yield
    except ModelError as error:
        try:
            problem = _read_config(named, beside)[1]
        except ConfigError as unread:
            problem = str(unread)
        if not problem:
            raise
        raise type(error)(f"{error}\nIts config would also stop `predict`: {problem}.") from error


def _convert(
    source: _SourceModel,
    size: Size | None,
    batch: int | None,
    config: PathLike | None,
    labels: PathLike | Sequence[str] | None,
    network_only: bool,
) -> tuple[onnx.ModelProto, Card]:
    recipe, problem = _read_config(config, source.config)
    roles = roles_of(source.inputs, source.program, recipe)
    if source.card:
        roles |= source.card.inputs | (recipe.roles if recipe else {})
    inputs = Inputs(source.inputs, roles, recipe)
    ops = source.program.body.walk() if source.program else ()
    context = Context(
        roles,
        None if problem else recipe,
        _given_labels(labels),
        has_priors=any(op.type == "prior_box" for op in ops),
        config_problem=problem,
        config_was_named=bool(config),
        is_onnx=source.proto is not None,
        proto=source.proto if source.keeps_nodes else None,
    )
    if source.proto and recipe and (recipe.is_preset or not recipe.labels):
        recipe.labels = onnx_reader.names_in(source.proto) or recipe.labels
    if recipe and config:
        context.replaced = _replaced(source, recipe)
    if source.proto and source.card:
        re_export.refuse_other_shapes(inputs, size, batch)
        proto, card = source.proto, re_export.rewritten(source.proto, source.card, context)
        if network_only:
            proto = re_export.cut(proto, card.stages[0].inputs, card.stages[0].outputs)
    else:
        proto, card = _build(source, inputs, context, size, batch, network_only)

    if network_only:
        card = _of_network_alone(card, proto)
    _warn(card, context, source.config, size)
    return proto, card


def _warn(card: Card, context: Context, own_config: Path | None, size: Size | None) -> None:
    """Say where the file departs from the model's toolkit, or cannot predict."""
    for note in context.recipe.notes if context.recipe else ():
        log.warning("%s", note)
    if context.replaced and own_config:
        overrides.warn(card, context.replaced, own_config, size, bool(context.labels))
    if card.cannot_predict:
        log.warning("`deploy predict` cannot use this file: %s", card.cannot_predict)
    elif notice := canvas.notice(context.recipe, card.preprocess):
        log.warning("%s", notice)
    if card.ends_before == "polygon NMS":
        log.warning(
            "Opset 10 has no NMS of rotated boxes, so the file gives their corners and scores. "
            "`deploy predict` does the rest; another runtime must do it by the card's settings."
        )


def _replaced(source: _SourceModel, recipe: Recipe) -> Recipe | None:
    """What the model says of itself, where a named config takes the place of that."""
    try:
        own = (
            re_export.as_recipe(source.card)
            if source.card
            else _read_config(None, source.config)[0]
        )
    except ConfigError:  # a fault in it is one reason to name another
        return None
    # No config of one's own can say that a map holds anomaly scores.
    if own and own.opening and recipe.is_own and recipe.task in (None, own.task):
        recipe.threshold, recipe.opening = own.threshold, own.opening
    return own


def _finish(proto: onnx.ModelProto, card: Card, earlier: Card | None, single_input: bool) -> None:
    """Apply --single-input, and put the metadata into the model."""
    was_single = earlier and earlier.single_input
    if single_input and not was_single:
        if card.cannot_predict or not card.task or card.batch > 1:
            raise ConfigError("--single-input needs a batch of 1, and a model that can predict")
        reader_of(card.task).make_single(proto, card)
    if single_input or was_single:
        card = card.model_copy(
            update={"single_input": True, "restorable": _still_restorable(card, proto)}
        )
    model_api.describe(proto, card, was_ours=earlier is not None)
    serialise.attach(proto, card)


def _read_config(named: PathLike | None, beside: Path | None) -> tuple[Recipe | None, str | None]:
    """The recipe as far as it could be read, and what in the config is not understood."""
    path = configs.find_config(named) if named else beside
    try:
        recipe = configs.read_config(path) if path else None
    except NotUnderstoodError as error:
        if named:
            raise
        return None, str(error).replace(str(path), path.name if path else "")
    return recipe, "; ".join(recipe.problems) if recipe and recipe.problems else None


def _given_labels(labels: PathLike | Sequence[str] | None) -> list[str]:
    if isinstance(labels, Sequence) and not isinstance(labels, str):
        return list(map(str, labels))
    return read_labels(Path(labels)) if labels else []


def _build(
    source: _SourceModel,
    inputs: Inputs,
    context: Context,
    size: Size | None,
    batch: int | None,
    network_only: bool,
) -> tuple[onnx.ModelProto, Card]:
    size = inputs.choose_size(size)
    if size is None and inputs.picture and context.config_problem:
        log.warning("The config is not understood: %s.", context.config_problem)
    g = build_at(source.build, inputs, size, batch)
    if source.proto and source.keeps_nodes:
        return source.proto, make_card(g, context)
    optimise(g)
    serialise.finish(g)
    card = make_card(g, context)
    if network_only:
        network = card.stages[0]
        tensors = {x.name: x for node in g.nodes() for x in node.outputs}
        if not (
            isinstance(network, Subgraph) and all(tensors[x].is_static for x in network.outputs)
        ):
            raise ModelError("the model does not start with a static network")
        g.inputs = [x for x in g.inputs if x.name in network.inputs]
        g.outputs = [tensors[name] for name in network.outputs]
    return serialise.to_proto(g), card


def _of_network_alone(card: Card, network: onnx.ModelProto) -> Card:
    """The card of a file that ends where its first stage does."""
    problem = card.cannot_predict
    if any(isinstance(stage, Subgraph) for stage in card.stages[1:]):
        problem = (
            problem or "--network-only left out its box decoding. Export it without that flag."
        )
    return card.model_copy(
        update={"restorable": _still_restorable(card, network), "cannot_predict": problem}
    )


def _still_restorable(card: Card, model: onnx.ModelProto) -> list[Restorable]:
    kept = {name for node in model.graph.node for name in node.output}
    return [each for each in card.restorable if each.output in kept]
