"""Run a graph on sample pictures, where its shapes do not tell what its outputs mean."""

import numpy as np

from deploy.card import Card
from deploy.converter import serialise
from deploy.converter.context import Context
from deploy.converter.graph import Graph
from deploy.converter.inputs import preprocess_of
from deploy.demo import SCENE


def outputs_on_samples(g: Graph, context: Context) -> list[dict[str, np.ndarray]]:
    """A network that drops its faint boxes may give none on one picture, so there are several."""
    from deploy.backend.inputs import graph_inputs
    from deploy.backend.plain import run_onnx
    from deploy.media.pictures import decode

    picture = context.picture_in(g)
    assert context.recipe
    steps = preprocess_of(context.recipe, picture)
    card = Card(batch=picture.dims[0], inputs=context.roles, preprocess=steps, restorable=[])
    blotches = [np.random.default_rng(0).integers(0, 256, (n, n, 3), np.uint8) for n in (8, 48)]
    inputs = [graph_inputs(sample, card)[0] for sample in (decode(SCENE), *blotches)]
    return run_onnx((context.proto or serialise.to_proto(g)).SerializeToString(), inputs)
