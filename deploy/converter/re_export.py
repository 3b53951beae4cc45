"""Export a file that was exported before: its nodes stay, and its card is written again."""

import onnx
import onnx.utils

from deploy import card as cards
from deploy.card import Card, Subgraph
from deploy.card.readouts import SegmentationReadout
from deploy.converter.configs.recipe import Recipe
from deploy.converter.graph.builder import Composite
from deploy.converter.inputs import Inputs
from deploy.converter.make_card import choose_labels, make_card
from deploy.converter.onnx import reader as onnx_reader
from deploy.converter.readouts.base import Context
from deploy.converter.sizing import Asked
from deploy.errors import ConfigError


def card_in(model: onnx.ModelProto, origin: object) -> Card | None:
    text = next((entry.value for entry in model.metadata_props if entry.key == cards.KEY), None)
    return cards.parse(text, origin) if text else None


def as_recipe(card: Card) -> Recipe:
    """What a card says of the model itself, which holds under any pre-processing."""
    recipe = Recipe(card.task, card.labels)
    if isinstance(card.readout, SegmentationReadout):
        recipe.threshold, recipe.opening = card.readout.threshold, card.readout.opening
    return recipe


def refuse_other_shapes(inputs: Inputs, size: Asked, batch: int | None, fixing: str | None) -> None:
    """Export turns whatever depends on a shape into constants, such as a resize's tables.

    For an open size it writes nodes that work these out instead. `fixing` is a flag that needs one.
    """
    recipe, own = inputs.recipe, inputs.own_size
    stated = None if recipe is None or recipe.preset else recipe.stated_size
    if batch not in (None, inputs.own_batch):
        built_in, remedy = f"a batch of {inputs.own_batch}", f"For a batch of {batch}"
    elif inputs.picture and own is None:
        if not (need := _beyond_open_sides(inputs, size, fixing)):
            return
        built_in, remedy = need
    elif size == "any":
        built_in = "its size of {}×{}".format(*own) if own else "its shapes"
        remedy = "For an open size"
    elif (wanted := size or stated) and wanted != own and (own or size):
        built_in = "its size of {}×{}".format(*own) if own else "its shapes"
        remedy = "For {}×{}".format(*wanted)
        if own and not size:
            remedy = "To keep it, add --size {}x{}. For the config's {}×{}".format(*own, *wanted)
    else:
        return
    raise ConfigError(
        f"this file was exported before, and has {built_in} built in. {remedy}, export from the "
        "source: the Paddle folder or the ONNX file that it was made from."
    )


def _beyond_open_sides(inputs: Inputs, size: Asked, fixing: str | None) -> tuple[str, str] | None:
    """What a file with an open size has built in, and what is asked of it that it cannot give."""
    if isinstance(size, tuple):
        return "an open size", "For {}×{} alone".format(*size)
    if fixing:
        return "an open size", f"For {fixing}"
    if (recipe := inputs.recipe) is None:
        return None
    given = (recipe.line_height, None) if recipe.follows_picture else recipe.stated_size
    if given is None:
        return "an open size", "For a config that needs --size"
    for name, own, wanted in zip(("height", "width"), inputs.own_sides, given, strict=True):
        if own not in (None, wanted):
            return f"a {name} of {own}", f"For the config's {name}"
    return None


def rewritten(model: onnx.ModelProto, earlier: Card, context: Context) -> Card:
    """All that the new export does not give is kept."""
    if context.recipe is None and context.config_problem is None:
        labels = choose_labels(context, earlier.task, earlier.readout)
        return earlier.model_copy(update={"labels": labels or earlier.labels})

    g = onnx_reader.view(model, {n: x.shape for n, x in onnx_reader.inputs_of(model).items()})
    tensors = {x.name: x for node in g.nodes() for x in node.inputs + node.outputs}
    g.composites = [
        Composite(x.op, [tensors[name] for name in x.inputs], [tensors[x.output]], x.attrs)
        for x in earlier.restorable
    ]
    context.earlier, context.proto = earlier, model
    card = make_card(g, context)
    if any(
        name not in tensors for s in card.stages if isinstance(s, Subgraph) for name in s.outputs
    ):
        card = card.model_copy(update={"cannot_predict": earlier.cannot_predict})  # --network-only
    has_own_labels = card.labels or card.task != earlier.task
    return card if has_own_labels else card.model_copy(update={"labels": earlier.labels})


def cut(model: onnx.ModelProto, inputs: list[str], outputs: list[str]) -> onnx.ModelProto:
    shaped = onnx.shape_inference.infer_shapes(model)
    return onnx.utils.Extractor(shaped).extract_model(inputs, outputs)
