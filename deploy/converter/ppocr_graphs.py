"""Tell PP-OCR's three networks by their graphs, since most of their files come with no config."""

import logging
from collections.abc import Collection
from typing import NamedTuple

from deploy.converter import configs
from deploy.converter.configs.recipe import Recipe
from deploy.converter.graph.shapes import Shape

log = logging.getLogger(__name__)

_UNSEEN = {"Identity", "Constant", "Cast", "Reshape", "scale", "fetch", "assign", "full"}
_TRANSPOSED = ("ConvTranspose", "conv2d_transpose")
_LAST_WEIGHTS_OF_V2 = 200, 2  # of PaddleOCR 2's classifier; PaddleClas's have 1,280 rows
_SIZE_OF_V3 = 80, 160


class Traits(NamedTuple):
    inputs: dict[str, Shape]
    operators: list[str]  # in order
    weights: Collection[Shape]
    has_dictionary: bool


def recipe_for(traits: Traits, named: str | None) -> Recipe | None:
    """The preset that the graph calls for, if it is one of PP-OCR's. `named` is the user's."""
    name = _preset_of(traits) if named is None else named
    if name == "ppocr_cls" and _LAST_WEIGHTS_OF_V2 in traits.weights:
        name = "ppocr_cls_v2"
    if name is None or not name.startswith("ppocr_"):
        return None
    if named is None:
        log.warning(
            "This graph is PP-OCR's, so it gets the preset %s. --config gives another.", name
        )
    recipe = configs.read_config(configs.find_config(name))
    # These graphs declare the sizes of their training, and PaddleOCR gives them others.
    recipe.is_own, recipe.preset = False, None
    height = next((shape[2] for shape in traits.inputs.values() if len(shape) == 4), None)
    if recipe.line_height and not recipe.size and height and (least := recipe.stated_size):
        recipe.amend(height=height, least_size=(height, least[1]))
    return recipe


def _preset_of(traits: Traits) -> str | None:
    shape = traits.inputs.get("x", ())
    if len(traits.inputs) != 1 or len(shape) != 4 or shape[1] != 3:
        return None
    *earlier, last = [x for x in traits.operators if x not in _UNSEEN] or [""]
    if last.lower() == "sigmoid" and sum(x in _TRANSPOSED for x in earlier[-8:]) == 2:
        return "ppocr_det"
    if last.lower() != "softmax":
        return None
    if _LAST_WEIGHTS_OF_V2 in traits.weights or (
        shape[2:] == _SIZE_OF_V3 and (1280, 2) in traits.weights
    ):
        return "ppocr_cls"
    # A classifier may name its classes under the same key, but gives no sequence.
    is_sequence = "Transpose" in earlier[-4:]
    return "ppocr_rec" if traits.has_dictionary and is_sequence else None
