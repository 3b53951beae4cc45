"""Export a file that was exported before: its nodes stay, and its card is written again."""

import onnx
import onnx.utils

from deploy import card as cards
from deploy.card import Card
from deploy.converter import onnx_import
from deploy.converter.context import Context
from deploy.converter.describe import make_card
from deploy.converter.labels import labels_for
from deploy.converter.tensor import Composite


def card_in(model: onnx.ModelProto, origin: object) -> Card | None:
    text = next((entry.value for entry in model.metadata_props if entry.key == cards.KEY), None)
    return cards.parse(text, origin) if text else None


def rewritten(model: onnx.ModelProto, earlier: Card, context: Context) -> Card:
    """All that the new export does not give is kept."""
    if context.recipe is None and context.config_problem is None:
        labels = labels_for(context.labels, None, earlier.task, earlier.readout)
        return earlier.model_copy(update={"labels": labels or earlier.labels})

    g = onnx_import.view(model, {n: x.shape for n, x in onnx_import.inputs_of(model).items()})
    tensors = {x.name: x for node in g.nodes() for x in node.inputs + node.outputs}
    g.composites = [
        Composite(x.op, [tensors[name] for name in x.inputs], [tensors[x.output]], x.attrs)
        for x in earlier.restorable
    ]
    context.earlier, context.proto = earlier, model
    card = make_card(g, context)
    if any(name not in tensors for s in card.stages if s.kind != "nms" for name in s.outputs):
        card = card.model_copy(update={"cannot_predict": earlier.cannot_predict})  # --network-only
    has_own_labels = card.labels or card.task != earlier.task
    return card if has_own_labels else card.model_copy(update={"labels": earlier.labels})


def cut(model: onnx.ModelProto, inputs: list[str], outputs: list[str]) -> onnx.ModelProto:
    shaped = onnx.shape_inference.infer_shapes(model)
    return onnx.utils.Extractor(shaped).extract_model(inputs, outputs)
