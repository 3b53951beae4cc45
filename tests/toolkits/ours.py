"""Our inputs for a config, beside the toolkit's."""

import numpy as np
import yaml

from deploy.backend.runtime.inputs import graph_inputs
from deploy.card import Card
from deploy.converter.configs import canvas, read_config
from deploy.media.pictures.decoding import decode

GREY_LEVELS = 0.01  # floats resized before or after normalising differ by rounding


def recipe_of(config, folder):
    (folder / "config.yml").write_text(yaml.dump(config, Dumper=yaml.CSafeDumper, sort_keys=False))
    return read_config(folder / "config.yml")


def difference(recipe, path, theirs):
    """In words, or None. Where the toolkit's input varies, ours has the size that export names."""
    picture, size = decode(path), theirs["pixels"].shape[1:]
    steps = canvas.preprocess(recipe, size)
    if not recipe.size and (named := canvas.toolkit_size(recipe, picture.shape[:2])) != size:
        return f"export names the size {named}, not {size}"
    if size != canvas.default_size(recipe) and not canvas.notice(recipe, steps):
        return "the canvas is not the toolkit's, and export does not say so"
    ours, _ = graph_inputs(picture, Card(inputs={x: x for x in theirs}, preprocess=steps))
    error = np.abs((ours.pop("pixels")[0] - theirs["pixels"]).transpose(1, 2, 0) * steps.std).max()
    if not error <= GREY_LEVELS:
        return f"pixels differ by {error:.3f} grey levels"
    for role, value in ours.items():
        if not np.allclose(value[0], theirs[role], rtol=1e-6, atol=0):
            return f"{role} is {value[0]}, not {theirs[role]}"
    return None
