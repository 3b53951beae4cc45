"""Reduced precision on the CPU, and the rule by which a device is judged."""

import numpy as np
import pytest

import deploy
from deploy.backend.compile import checks
from deploy.backend.compile.checks import deviation, tolerance
from deploy.backend.compile.networks import Networks
from deploy.backend.devices import precisions
from deploy.backend.model_file import ModelFile
from deploy.backend.probe import in_their_order
from deploy.backend.stages.base import Request
from deploy.evaluation.verify import verify
from deploy.tasks import runner_class
from deploy.tasks.base.predictor import runner_of
from tests.devices.fake_box import Box
from tests.devices.models import two_layers
from tests.helpers import run_deploy

needs_bf16 = pytest.mark.skipif(not precisions.has("CPU", "bf16"), reason="needs AVX-512")


@pytest.mark.parametrize("wanted", ["f32", "f16", "bf16"])
def test_the_precision_reported_is_the_one_that_runs(wanted, tmp_path):
    embedder = deploy.load(two_layers(tmp_path, "embedding"), "CPU", precision=wanted)
    network = runner_of(embedder)._pool._members[0].engine._compiled.networks[0]
    layers = [node.get_rt_info() for node in network.get_runtime_model().get_ops()]
    ran = {x["runtimePrecision"].astype(str) for x in layers if x["layerType"] == "Convolution"}
    assert ran == {embedder.precision} and embedder.precision in (wanted, "f32")


@needs_bf16
def test_bf16_is_checked_and_the_first_message_says_so(demo_onnx, scene):
    for _ in ("compiled", "from the cache"):
        first = run_deploy("predict", demo_onnx, scene, "--precision", "bf16").stderr.split("\n")[0]
        assert "CPU in bf16" in first and "passed a check against f32" in first


@pytest.mark.parametrize("device", ["AUTO", "CPU"])
def test_a_cpu_computes_in_f32_whatever_its_own_default(device, box, demo_onnx, monkeypatch):
    """Only a CPU with bf16 instructions shows the fault, so what it is asked is checked too."""
    box()
    asked, compile_model = [], Box.compile_model

    def noted(fake, model, device, config):
        asked.append(config.get(precisions.HINT))
        return compile_model(fake, model, device, config)

    monkeypatch.setattr(Box, "compile_model", noted)
    detector = deploy.Detector(demo_onnx, device)
    assert detector.precision == "f32" and "only on a CPU" not in detector.tuning
    assert set(asked) == {"f32"}


@needs_bf16
def test_verify_passes_bf16_and_catches_a_faulty_device(demo_folder, demo_onnx, monkeypatch):
    verdict = verify(demo_onnx, demo_folder, precision="bf16")
    assert verdict.passed and "corners moved by" in verdict.lines[2]
    real = Request.infer

    def with_a_dead_tile(request, is_device):
        outputs = [x.copy() for x in real(request, is_device)]
        if precisions.precision_of(request._network) == "bf16":
            outputs[0][0, :2, :2] = 0
        return outputs

    monkeypatch.setattr(Request, "infer", with_a_dead_tile)
    verdict = verify(demo_onnx, demo_folder, precision="bf16")
    assert not verdict.passed
    assert verdict.lines[-1].endswith("and CPU in bf16 does not. Try --precision f32.")


@pytest.mark.parametrize("task", ["classification", "segmentation"])
def test_the_check_sees_behind_a_foregone_decision(task, tmp_path):
    """Two unrelated networks, in both of which the first class wins everywhere."""
    answers = []
    for seed in range(2):
        file = ModelFile(two_layers(tmp_path / str(seed), task, lead=25, seed=seed))
        networks = Networks(file, "GPU", False, runner_class(task).postprocessing(file.card))
        answers.append(checks._answers_on_cpu(networks.stages[0], networks.graphs()[0]))
    assert deviation(answers[0][:1], answers[1][:1], 0) < 0.01
    assert deviation(*answers, 1) > 0.5


def test_deviation_is_against_the_spread_of_the_scores():
    scores, labels = np.tile(np.float32([1, -1]), 50) / 100, np.zeros(100, np.uint8)
    assert deviation([scores + 0.001], [scores], 1) == pytest.approx(0.1)
    assert deviation([scores + 0.001], [scores], 0) == pytest.approx(0.001, rel=1e-3)
    assert deviation([labels + (scores > 0), scores], [labels, scores], 1) == 0.5
    assert deviation([scores * np.nan], [scores], 1) == np.inf


def test_a_sensitive_model_is_allowed_more_but_never_garbage():
    assert tolerance("f16", 0.05, lambda: pytest.fail("a needless compilation")) == 0.1
    assert [tolerance("f16", 0.2, lambda x=x: x) for x in (0.001, 0.01, 1)] == [0.1, 0.24, 0.5]


def test_queries_in_another_order_are_no_deviation_and_wrong_ones_are():
    rng = np.random.default_rng(0)
    theirs, others = ([rng.normal(size=(2, 300, n)) for n in (80, 4)] for _ in range(2))
    order = rng.permutation(300)
    shuffled = [x[:, order] + 0.01 for x in theirs]
    assert deviation(shuffled, theirs, 2) > 1
    assert deviation(in_their_order(shuffled, theirs, {300}), theirs, 2) < 0.02
    flat = [[x.reshape(600, -1) for x in side] for side in (shuffled, theirs)]
    assert deviation(in_their_order(*flat, {300}), flat[1], 2) < 0.02
    assert deviation(in_their_order(others, theirs, {300}), theirs, 2) > 1
