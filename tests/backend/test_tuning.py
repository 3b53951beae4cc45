"""Winograd in stock operators is right, and the tuner keeps a rewrite only where it should."""

import signal
import time

import numpy as np
import pytest

import deploy
from deploy.backend import probe, rewrites
from deploy.backend.compile import tuner
from deploy.backend.devices.settings import F32
from deploy.backend.graph.editing import model_of, substitute
from deploy.backend.kernels import packing
from deploy.backend.openvino_api import core, ops
from deploy.backend.rewrites import winograd as minimal_filtering
from deploy.backend.rewrites.blocks import ConvolutionBlock, layers_of
from deploy.backend.rewrites.separable import Separable
from deploy.backend.rewrites.winograd import Winograd
from deploy.support import cores, memory
from tests.helpers import run_python
from tests.tiny_models import node, one_large_convolution, tiny_model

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
    return probe.answers(core().compile_model(model, "CPU", F32), is_picture=False)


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
    for match in winograd.find(model):
        substitute(match.end, winograd.apply(match, tile, *match.inputs).output(0))
    assert not winograd.find(model)
    assert probe.difference(outputs(model), expected) < 5e-5


@pytest.fixture(params=["with kernels", "without"])
def heavy(request, tmp_path, monkeypatch):
    """Load a model with one large convolution."""
    if request.param == "without":
        monkeypatch.setenv("DEPLOY_KERNELS", "off")
    else:
        request.getfixturevalue("kernels")
    path = one_large_convolution(tmp_path)
    monkeypatch.setenv("DEPLOY_CACHE", str(tmp_path / "cache"))

    def load(**options):
        return deploy.Embedder(path, "CPU", **{"precision": "f32"} | options)

    load.path = path
    return load


def outcome(predictor):
    return predictor.tuning.removesuffix("; no kernels: DEPLOY_KERNELS is off")


def test_a_gain_is_kept_cached_and_changes_no_answer(heavy, scene, monkeypatch):
    tuned, untuned = heavy(), heavy(tune=False)
    assert tuned.tuning.startswith("1 convolution as Winograd") and untuned.tuning == "off"
    ours, theirs = (predictor.predict(scene).vector for predictor in (tuned, untuned))
    assert 0 < np.abs(ours - theirs).max() < 1e-4 * np.abs(theirs).max()
    monkeypatch.delattr(rewrites, "in_order")
    assert heavy().tuning == tuned.tuning


def test_another_cache_and_process_give_the_same_bits(heavy, scene, tmp_path):
    code = "import sys, deploy; _, m, x = sys.argv; print(*deploy.load(m).predict(x).vector)"
    theirs = run_python("-c", code, heavy.path, scene, DEPLOY_CACHE=str(tmp_path / "other")).stdout
    assert theirs.strip() == " ".join(map(str, heavy().predict(scene).vector))


def test_a_small_box_is_not_run_out_of_memory(heavy, monkeypatch):
    assert memory.spare_bytes() > 1e6
    monkeypatch.setattr(memory, "spare_bytes", lambda: 1e6)
    assert outcome(heavy()) == "too little memory is free"
    with monkeypatch.context() as patch:
        patch.delattr(rewrites, "in_order")  # so it is not tuned again in vain
        assert outcome(heavy()) == "too little memory is free"
    monkeypatch.setattr(memory, "spare_bytes", lambda: 1e10)
    assert heavy().tuning.startswith("1 convolution as Winograd")


KILLED_WHILE_TUNING = """
import os, sys, deploy
from deploy.backend import probe
probe.answers = lambda *_: os.kill(os.getpid(), 9)
deploy.Embedder(sys.argv[1], "CPU", precision="f32")
"""


def kill_while_tuning(heavy):
    assert run_python("-c", KILLED_WHILE_TUNING, heavy.path).returncode == -signal.SIGKILL


@pytest.mark.parametrize("heavy", ["without"], indirect=True)
def test_a_tuning_that_ran_out_of_memory_waits_for_more(heavy, monkeypatch, caplog):
    kill_while_tuning(heavy)
    monkeypatch.setattr(memory, "kills", lambda before=memory.kills: before() + 1)
    assert heavy().tuning == "off"
    assert "ran out of memory" in caplog.text and ".tuning" in caplog.text
    monkeypatch.setattr(memory, "spare_bytes", lambda: 1e15)
    assert heavy().tuning.startswith("1 convolution as Winograd")
    assert not list(heavy.path.parent.glob("cache/*.tuning"))


@pytest.mark.parametrize("heavy", ["without"], indirect=True)
def test_a_tuning_that_was_killed_otherwise_is_repeated_but_not_at_every_start(heavy, monkeypatch):
    kill_while_tuning(heavy)
    kill_while_tuning(heavy)
    assert heavy().tuning == "off"
    monkeypatch.setattr(time, "time", lambda now=time.time: now() + 25 * 3600)
    assert heavy().tuning.startswith("1 convolution as Winograd")


def test_an_interrupted_tuning_is_repeated(heavy, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(rewrites, "in_order", interrupt)
        heavy()
    assert heavy().tuning.startswith("1 convolution as Winograd")


def test_a_wrong_rewrite_is_dropped_and_the_others_are_kept(heavy, monkeypatch, scene):
    right = minimal_filtering.evaluation
    monkeypatch.setattr(minimal_filtering, "evaluation", lambda *shape: right(*shape) * 1.01)
    tuned = heavy()
    kept = "dropped, since it moved" if "no kernels" in tuned.tuning else "2 convolutions as one"
    assert tuned.tuning.startswith(kept)
    expected = heavy(tune=False).predict(scene).vector
    np.testing.assert_allclose(tuned.predict(scene).vector, expected, 0, 1e-5 * abs(expected).max())


class Pointwise:
    """A toy rewrite: each 1×1 convolution, on two copies of its input with half the weights."""

    title = "layer{s} doubled"
    is_exact = True

    def find(self, graph):
        return [
            ConvolutionBlock([layer])
            for layer in layers_of(graph)
            if layer.convolution.is_pointwise
        ]

    def variant_for(self, match):
        return "doubled"

    def apply(self, match, variant, x):
        twice = ops.gather(x, [0, 1, 2] * 2, 1)
        halves = np.tile(match.layers[0].convolution.weights / 2, (1, 2, 1, 1))
        return ops.relu(ops.convolution(twice, halves, [1, 1], [0, 0], [0, 0], [1, 1]))

    def more_bytes(self, match, variant):
        return 2 * match.weight_bytes


def test_another_rewrite_needs_only_a_place_in_the_list(heavy, scene, monkeypatch):
    usual = rewrites.in_order
    monkeypatch.setattr(rewrites, "in_order", lambda *given: [Pointwise(), *usual(*given)])
    tuned, untuned = heavy(), heavy(tune=False)
    assert tuned.tuning.startswith("1 layer doubled, 1 convolution as Winograd")
    ours, theirs = (predictor.predict(scene).vector for predictor in (tuned, untuned))
    assert np.abs(ours - theirs).max() < 1e-4 * np.abs(theirs).max()


@pytest.mark.parametrize("gain", [1, 1.01])
def test_a_heavy_network_is_checked_on_a_smaller_picture(gain, kernels, tmp_path, monkeypatch):
    monkeypatch.setattr(tuner, "_HEAVY_MULTIPLICATIONS", 1)
    monkeypatch.setenv("DEPLOY_CACHE", str(tmp_path / "cache"))
    sides, answers, constant = [], probe.answers, packing.constant
    monkeypatch.setattr(probe, "answers", lambda x: sides.append(x.input(0).shape[1]) or answers(x))
    monkeypatch.setattr(packing, "constant", lambda *parts: constant(*(x * gain for x in parts)))
    weights = {"w": np.random.default_rng(0).normal(0, 0.01, (64, 3, 3, 3)).astype("f")}
    path = tiny_model(
        tmp_path, [node("Conv", ["x", "w"], ["y"])], weights, (192, 192), task="network"
    )
    is_dropped = deploy.load(path, "CPU").tuning.startswith("dropped")
    assert (is_dropped, set(sides)) == ((False, {64}) if gain == 1 else (True, {64, 192}))


@pytest.mark.parametrize(("nudge", "is_kept"), [(1e-5, True), (1e-2, False)])
def test_rounding_may_choose_another_of_two_tied_queries(nudge, is_kept, kernels, monkeypatch):
    """The first two channels tie for the last place, until the rewrite nudges the second."""
    x = ops.parameter([1, 64, 64, 3], np.float32)
    weights = np.random.default_rng(0).normal(0, 0.01, (192, 3, 3, 3)).astype("f")
    weights[0] = weights[1] = np.abs(weights).max()
    y = ops.convolution(ops.transpose(x, [0, 3, 1, 2]), weights, [1, 1], [1, 1], [1, 1], [1, 1])
    scores = ops.reduce_max(y, [2, 3])
    best = ops.topk(ops.add(scores, np.eye(1, 192, 2, "f") * 1000), 2, 1, "max", "value").output(1)
    chosen = ops.gather(np.eye(192, dtype="f"), best, 0)
    gains, panels = np.where(np.arange(192) == 1, 1 + nudge, 1).astype("f"), packing.panels
    monkeypatch.setattr(packing, "panels", lambda rows, *more: panels(rows * gains, *more))
    assert tuner.tune(model_of([chosen], [x]), F32).summary.startswith("dropped") != is_kept


@pytest.mark.parametrize(("rows", "layers"), [(3, 1), (48, 2)])
def test_a_block_with_few_rows_leaves_its_heavy_layers_apart(rows, layers, kernels, monkeypatch):
    monkeypatch.setattr(cores, "usable", lambda: 2)
    x, plain = ops.parameter([1, 128, rows, 9], np.float32), ([1, 1], [0, 0], [0, 0], [1, 1])
    y = ops.group_convolution(x, np.ones((128, 1, 1, 3, 3), "f"), *plain)
    y = ops.convolution(y, np.ones((128, 128, 1, 1), "f"), *plain)
    (block,) = Separable(kernels).find(model_of([y], [x]))
    assert len(block.layers) == layers
