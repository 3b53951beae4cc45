"""A text recogniser's scores for each step along a line, and the dictionary that names them."""

from deploy.card import Readout
from deploy.card.readouts import Scores, TextRecognitionReadout
from deploy.converter.configs.labels import read_dictionary
from deploy.converter.graph.builder import Graph
from deploy.converter.readouts.base import Context, Reading, ReadoutFinder, is_probability, mismatch
from deploy.converter.readouts.stages import whole_network
from deploy.errors import ConfigError

_BLANKS = ("", "blank")


def _read(g: Graph, context: Context, batch: int) -> Reading:
    assert context.recipe
    scores = g.outputs[0]
    if not (scores.rank == 3 and scores.is_float and (classes := scores.shape[2])):
        raise mismatch(g, "text_recognition")
    values: Scores = "probabilities" if is_probability(g, scores) else "logits"
    readout = TextRecognitionReadout(tensors=[scores.name], classes=classes, values=values)
    earlier = context.replaced.labels if context.replaced else []
    if not (dictionary := context.labels or context.recipe.labels or earlier):
        raise ConfigError("a recogniser needs its dictionary, which --labels FILE gives")
    labels = _with_blank(dictionary, readout)
    if len(labels) != classes or labels[0] not in _BLANKS:
        raise ConfigError(
            f"the dictionary has {len(dictionary)} entries, but the model has {classes} classes, "
            "of which one is the blank and one may be the space. Give its own with --labels."
        )
    return whole_network(g, [scores]), readout


def _with_blank(dictionary: list[str], readout: Readout) -> list[str]:
    """The blank comes first, and the space last, if there is room for it."""
    missing = (readout.classes or 0) - len(dictionary)
    if dictionary[0] in _BLANKS or missing not in (1, 2):
        return dictionary
    return ["", *dictionary, " "][: readout.classes]


READER = ReadoutFinder(_read, align_labels=_with_blank, read_labels=read_dictionary)
