"""Winograd gives the convolution's answer, and the tuner keeps it only where it should."""

from types import SimpleNamespace

import numpy as np
import pytest

import deploy
from deploy.backend import probe, rewrites
from deploy.backend.convolution import Convolution
from deploy.backend.openvino_api import core, ops
from deploy.backend.rewrites import memory, minimal_filtering
from deploy.backend.rewrites.winograd import Winograd
from deploy.backend.settings import F32
from deploy.backend.surgery import model_of, substitute
from tests.tiny_models import node, tiny_model

ACTIVATIONS = [
    lambda x: x,
    ops.relu,
    ops.hswish,
    lambda x: ops.clamp(x, 0, 6),
    lambda x: ops.prelu(x, np.float32([0.1])),
    lambda x: ops.multiply(x, ops.sigmoid(x)),
    lambda x: ops.add(x, ops.relu(x)),
]


def outputs(model):
    return [
        x.copy() for x in probe.outputs_of(probe.primed(core().compile_model(model, "CPU", F32)))
    ]


@pytest.mark.parametrize("tile", minimal_filtering.TILES)
@pytest.mark.parametrize("seed", range(4))
def test_every_tile_matches_the_convolution(tile, seed):
    rng = np.random.default_rng([seed, tile])
    batch, dilation = int(rng.integers(1, 3)), int(rng.integers(1, 4))
    x = y = ops.parameter([batch, 24, *rng.integers(15, 30, 2).tolist()], np.float32)
    for _ in range(2):
        pads, weights = (
            rng.integers(0, 3, (2, 2)).tolist(),
            rng.normal(0, 0.1, (24, 24, 3, 3)).astype("f"),
        )
        y = ops.convolution(y, weights, [1, 1], *pads, [dilation] * 2)
        y = ACTIVATIONS[rng.integers(len(ACTIVATIONS))](
            ops.add(y, rng.normal(size=(1, 24, 1, 1)).astype("f"))
        )
    model = model_of([y], [x])
    expected = outputs(model)
    winograd = Winograd()
    for site in winograd.find(model):
        substitute(site.end, winograd.apply(site, tile, site.start).output(0))
    assert not winograd.find(model)
    assert probe.difference(outputs(model), expected) < 5e-5


@pytest.fixture
def heavy(tmp_path, monkeypatch):
    """Load a model with one large convolution, on a box where Winograd takes the given time."""
    rng = np.random.default_rng(0)
    weights = {
        "a": rng.normal(0, 0.01, (64, 3, 1, 1)).astype("f"),
        "b": rng.normal(0, 0.05, (64, 64, 3, 3)).astype("f"),
    }
    nodes = [
        node("Conv", ["x", "a"], ["p"]),
        node("Relu", ["p"], ["r"]),
        node("Conv", ["r", "b"], ["y"], pads=[1] * 4),
    ]
    path = tiny_model(tmp_path, nodes, weights, (32, 32), task="embedding")
    monkeypatch.setenv("DEPLOY_CACHE", str(tmp_path / "cache"))

    def load(winograd_seconds=0.5, **options):
        def seconds(requests, rounds):
            graphs = [r.get_compiled_model().get_runtime_model().get_ops() for r in requests]
            kinds = [{n.get_rt_info()["layerType"].astype(str) for n in graph} for graph in graphs]
            return [winograd_seconds if "Gather" in each else 1.0 for each in kinds]

        monkeypatch.setattr(probe, "seconds_each", seconds)
        return deploy.Embedder(path, "CPU", **{"precision": "f32"} | options)

    return load


def test_a_gain_is_kept_cached_and_changes_no_answer(heavy, scene):
    tuned, untuned = heavy(), heavy(tune=False)
    assert tuned.tuning.startswith("1 convolutions as Winograd") and untuned.tuning == "off"
    ours, theirs = (predictor.predict(scene).vector for predictor in (tuned, untuned))
    assert 0 < np.abs(ours - theirs).max() < 1e-4 * np.abs(theirs).max()
    assert heavy(winograd_seconds=9).tuning == tuned.tuning


def test_no_gain_means_no_rewrite(heavy):
    assert heavy(winograd_seconds=1.0).tuning == "no convolution gains from it"


def test_a_small_box_is_not_run_out_of_memory(heavy, monkeypatch):
    assert memory.spare_bytes() > 1e6
    monkeypatch.setattr(memory, "spare_bytes", lambda: 1e6)
    assert heavy().tuning == "too little memory is free"


def test_a_wrong_rewrite_is_dropped(heavy, monkeypatch):
    right = minimal_filtering.matrices
    monkeypatch.setattr(minimal_filtering, "matrices", lambda tile: [m * 1.01 for m in right(tile)])
    assert heavy().tuning.startswith("dropped, since it moved the outputs")


class Pointwise:
    """A toy rewrite: each 1×1 convolution, on two copies of its input with half the weights."""

    title = "layers doubled"

    def find(self, graph):
        layers = map(Convolution.at, graph.get_ordered_ops())
        return [
            SimpleNamespace(
                start=x.input,
                end=x.output,
                shape=0,
                multiplications=1e9,
                plain=ops.relu,
                weights=x.weights,
            )
            for x in layers
            if x and x.is_pointwise
        ]

    def variants(self, site):
        return ["doubled"]

    def apply(self, site, variant, x):
        twice, halves = ops.gather(x, [0, 1, 2] * 2, 1), np.tile(site.weights / 2, (1, 2, 1, 1))
        return ops.convolution(twice, halves, [1, 1], [0, 0], [0, 0], [1, 1])

    def weight_bytes(self, site, variant):
        return site.weights.nbytes, 2 * site.weights.nbytes


def test_another_rewrite_needs_only_a_place_in_the_list(heavy, scene, monkeypatch):
    monkeypatch.setattr(rewrites, "REWRITES", [*rewrites.REWRITES, Pointwise()])
    tuned, untuned = heavy(), heavy(tune=False)
    assert tuned.tuning.startswith("1 convolutions as Winograd, 1 layers doubled, 2.00×")
    ours, theirs = (predictor.predict(scene).vector for predictor in (tuned, untuned))
    assert np.abs(ours - theirs).max() < 1e-4 * np.abs(theirs).max()
