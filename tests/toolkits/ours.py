"""Our inputs for a config, beside the toolkit's."""

import numpy as np
import yaml

from deploy.backend.runtime.inputs import graph_inputs
from deploy.card import Card, Readout
from deploy.converter.configs import canvas, read_config
from deploy.geometry.scaling import input_size
from deploy.media.pictures.decoding import decode

GREY_LEVELS = 0.01  # floats resized before or after normalising differ by rounding


def recipe_of(config, folder):
    (folder / "config.yml").write_text(yaml.dump(config, Dumper=yaml.CSafeDumper, sort_keys=False))
    return read_config(folder / "config.yml")


def difference(recipe, path, theirs, size=None):
    """In words, or None. `size` is what --size would name."""
    picture, steps = decode(path), canvas.preprocess(recipe, size)
    if (own := input_size(picture.shape[:2], steps)) != theirs["pixels"].shape[1:]:
        return f"the input is {own}, not {theirs['pixels'].shape[1:]}"
    # Export finds this in CenterNet's graph.
    readout = Readout(tensors=[], expects_centred=recipe.is_always_padded)
    card = Card(inputs={x: x for x in theirs}, preprocess=steps)
    ours, _ = graph_inputs(picture, card.model_copy(update={"readout": readout}))
    error = np.abs((ours.pop("pixels")[0] - theirs["pixels"]).transpose(1, 2, 0) * steps.std).max()
    if not error <= GREY_LEVELS:
        return f"pixels differ by {error:.3f} grey levels"
    for role, value in ours.items():
        if not np.allclose(value[0], theirs[role], rtol=1e-6, atol=0):
            return f"{role} is {value[0]}, not {theirs[role]}"
    return None
