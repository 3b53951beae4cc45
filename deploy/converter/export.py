"""`deploy.export`: read, lower, optimise, describe, check, write."""

import gc
import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import onnx
from pydantic import PositiveInt, TypeAdapter, ValidationError

from deploy.card import Card, Restorable, Subgraph
from deploy.card.selection import Threshold
from deploy.converter import card_edits, configs, model_api, overrides, re_export, recipes
from deploy.converter.configs import canvas
from deploy.converter.configs.labels import read_labels
from deploy.converter.configs.transforms import Pair
from deploy.converter.graph import serialise
from deploy.converter.graph.builder import Graph
from deploy.converter.inputs import Inputs, name_open_sides, roles_of
from deploy.converter.make_card import make_card
from deploy.converter.passes import optimise
from deploy.converter.readouts import reader_of
from deploy.converter.readouts.base import Context
from deploy.converter.sizing import Asked, BuiltInSizeError, Sizing
from deploy.converter.source import SourceModel, read_source
from deploy.errors import ConfigError, ModelError
from deploy.support.atomic import atomic_write
from deploy.support.files import PathLike

log = logging.getLogger(__name__)

# A collection walks all the caller's objects, which takes longer than a small model's export.
_WEIGHTS_WORTH_COLLECTING = 1_000_000


@dataclass(frozen=True)
class _Options:
    size: Asked
    batch: int | None
    config: PathLike | None
    labels: PathLike | Sequence[str] | None
    network_only: bool
    single_input: bool
    thresholds: list[Threshold | None]  # each changes those before it

    @property
    def fixing(self) -> str | None:
        """The flag that is for runtimes which need one size, if one is given."""
        if self.network_only:
            return "--network-only"
        return "--single-input" if self.single_input else None


def export(
    model: PathLike,
    output: PathLike,
    size: tuple[int, int] | int | Literal["any"] | None = None,
    *,
    batch: int | None = None,
    config: PathLike | None = None,
    labels: PathLike | Sequence[str] | None = None,
    keep_opset: bool = False,
    network_only: bool = False,
    single_input: bool = False,
    threshold: Threshold | None = None,
    model_version: str | None = None,
) -> Path:
    """Convert a Paddle inference model, or an ONNX file, to opset-10 ONNX with a card.

    `size` is (height, width), or "any" to leave it open. Without it, the size is open where the
    config's toolkit sizes its input by the picture. `config` is a file or a preset's name, and
    `labels` a file or a list. `threshold` becomes the file's default. Gives the path written; on
    failure, a file that was there stays.
    """
    path = Path(output)
    if path.suffix.lower() != ".onnx" or path.is_dir():
        raise ConfigError(f"the output must be a file ending in .onnx, not {path}")
    try:
        checked = TypeAdapter(tuple[Literal["any"] | Pair | None, PositiveInt | None])
        asked, batch = checked.validate_python((size, batch))
    except ValidationError as error:
        raise ConfigError(
            "the size must be (height, width) or 'any' and the batch a whole number, all above 0, "
            f"not {size} and {batch}"
        ) from error
    if network_only and (keep_opset or single_input):
        other = "--keep-opset" if keep_opset else "--single-input"
        raise ConfigError(f"--network-only and {other} cannot be combined")
    version, thresholds = card_edits.checked_version(model_version), [threshold]
    if (
        config
        and (named := configs.read_leniently(config, None)[0])
        and named.keys == {"threshold"}
    ):
        config, thresholds = None, [named.own_threshold, threshold]
    options = _Options(asked, batch, config, labels, network_only, single_input, thresholds)
    if asked == "any" and options.fixing:
        raise ConfigError(
            f"{options.fixing} gives a file of one size, so it cannot be combined with --size any"
        )

    source = read_source(model, keep_opset, config)
    proto, card = _convert(source, options)
    origin = (source.card and source.card.origin) or card_edits.origin_of(source.files)
    origin = origin.model_copy(update={"version": version or origin.version})
    _finish(proto, card.model_copy(update={"origin": origin}), source.card, single_input)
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


def _convert(source: SourceModel, options: _Options) -> tuple[onnx.ModelProto, Card]:
    config = options.config
    recipe, problem = recipes.choose(source, config)
    roles = roles_of(source.inputs, source.program, recipe)
    if source.card:
        roles |= source.card.inputs | (recipe.roles if recipe else {})
    inputs = Inputs(source.inputs, roles, recipe)
    ops = source.program.body.walk() if source.program else ()
    context = Context(
        roles,
        None if problem else recipe,
        _given_labels(
            options.labels, described.task if (described := recipe or source.card) else None
        ),
        has_priors=any(op.type == "prior_box" for op in ops),
        config_problem=problem,
        config_was_named=bool(config or (recipe and recipe.declared)),
        is_onnx=source.proto is not None,
        proto=source.proto if source.keeps_nodes else None,
    )
    if recipe and config:
        context.replaced = recipes.replaced(source, recipe)
    if source.proto and source.card:
        re_export.refuse_other_shapes(inputs, options.size, options.batch, options.fixing)
        proto, card = source.proto, re_export.rewritten(source.proto, source.card, context)
        if options.network_only:
            proto = re_export.cut(proto, card.stages[0].inputs, card.stages[0].outputs)
    else:
        sizing = Sizing(source.build, inputs, options.batch, source.operators)
        proto, card = _build(source, sizing, context, options)

    card = card_edits.with_thresholds_of(source.card, card) if source.card else card
    for threshold in (recipe.own_threshold if recipe else None, *options.thresholds):
        card = card_edits.with_threshold(card, threshold)
    if options.network_only:
        card = _of_network_alone(card, proto)
    _warn(card, context, source, options)
    return proto, card


def _warn(card: Card, context: Context, source: SourceModel, options: _Options) -> None:
    """Say where the file departs from the model's toolkit, or cannot predict."""
    for note in context.recipe.notes if context.recipe else ():
        log.warning("%s", note)
    if context.replaced and source.config:
        has_size = isinstance(options.size, tuple)
        overrides.warn(card, context.replaced, source.config, has_size, bool(context.labels))
    if card.cannot_predict:
        log.warning("`deploy predict` cannot use this file: %s", card.cannot_predict)
    elif notice := canvas.notice(context.recipe, card.preprocess, _how_to_open(source, options)):
        log.warning("%s", notice)
    if card.ends_before == "polygon NMS":
        log.warning(
            "Opset 10 has no NMS of rotated boxes, so the file gives their corners and scores. "
            "`deploy predict` does the rest; another runtime must do it by the card's settings."
        )


def _how_to_open(source: SourceModel, options: _Options) -> str:
    """For a file that is fixed, though its toolkit sizes the input by the picture."""
    answer = "the toolkit's own answer"
    if source.card:
        return f"Exporting its source without --size gives {answer}."
    declared = Inputs(source.inputs, roles_of(source.inputs)).own_size
    if source.proto and declared:
        return f"The ONNX file declares its size. One with an open size gives {answer}."
    if flags := ["--size"] * bool(options.size) + [options.fixing or ""] * bool(options.fixing):
        unless = ", unless the graph has its size built in" if declared else ""
        return f"Leaving out {' and '.join(flags)} gives {answer}{unless}."
    return f"The graph has that size built in. One saved with an open size gives {answer}."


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
    is_open = name_open_sides(proto, card)
    model_api.describe(proto, card, was_ours=earlier is not None, is_open=is_open)
    serialise.attach(proto, card)


def _given_labels(labels: PathLike | Sequence[str] | None, task: str | None) -> list[str]:
    if isinstance(labels, Sequence) and not isinstance(labels, str):
        return list(map(str, labels))
    read = reader_of(task).read_labels if task else read_labels
    return read(Path(labels)) if labels else []


def _build(
    source: SourceModel, sizing: Sizing, context: Context, options: _Options
) -> tuple[onnx.ModelProto, Card]:
    size, recipe, declared = options.size, sizing.inputs.recipe, sizing.inputs.own_size
    is_open = not options.fixing and sizing.is_open_by_default(source.proto is not None)
    if size == "any" or (size is None and is_open):
        try:
            return _build_open(source, sizing, context)
        except BuiltInSizeError:
            # Whoever wrote that size into the config as well has asked for it.
            if size or not recipe or recipe.stated_size != declared:
                raise
    fixed = size if isinstance(size, tuple) else sizing.fixed_size()
    if fixed is None and sizing.inputs.picture and context.config_problem:
        log.warning("The config is not understood: %s.", context.config_problem)
    return _described(sizing.at(fixed), source, context, options.network_only)


def _build_open(
    source: SourceModel, sizing: Sizing, context: Context
) -> tuple[onnx.ModelProto, Card]:
    recipe = sizing.inputs.recipe
    if sizing.inputs.picture is None:
        raise ConfigError("--size any opens a picture's size, and this model takes no picture")
    if source.keeps_nodes and sizing.inputs.own_size:
        raise ConfigError(
            "the file declares its size, and with --keep-opset nothing can show that its nodes "
            "take others. Leave out --keep-opset, or give --size HEIGHTxWIDTH."
        )
    if recipe and not (recipe.follows_picture or recipe.stated_size):
        raise ConfigError("`fit: warp` needs one size: give the config a `size`, or give --size")
    proto, card = _described(sizing.open(), source, context)
    if card.task and card.readout is None and not source.keeps_nodes:
        fixed = _described(sizing.at(sizing.likely_size), source, context)[1]
        if fixed.readout:
            raise ModelError(sizing.refusal(str(card.cannot_predict)))
    return proto, card


def _described(
    g: Graph, source: SourceModel, context: Context, network_only: bool = False
) -> tuple[onnx.ModelProto, Card]:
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
