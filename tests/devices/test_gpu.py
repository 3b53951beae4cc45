"""OpenVINO's real GPU plugin, on a CPU OpenCL runtime."""

import json
import re
from pathlib import Path

import pytest

from tests.devices.models import ENDINGS, two_layers
from tests.helpers import run_deploy

BESIDE_THE_CPU = """
import sys, deploy
from deploy.evaluation.verify.tasks import criteria_of
path, picture, *asked = sys.argv[1:]
ours, theirs = deploy.load(path, asked[0], None, *asked[1:]), deploy.load(path, "CPU", None, "f32")
results = [[x.predict(picture, x._runner.threshold_for_all)] for x in (ours, theirs)]
print(ours.device, ours.precision, ours.devices[0].deviation)
print(criteria_of(ours.task).mean_agreement(*results))
"""


def printed(run):
    assert run.returncode == 0, run.stderr
    return run.stdout


@pytest.mark.parametrize(
    ("task", "asked", "runs_in", "most"),
    [
        ("classification", ["iGPU", "f32"], "f32", 1e-5),
        ("embedding", ["gpu.0", "bf16"], "f32", 1e-5),
        ("segmentation", ["GPU", "f32"], "f32", 1e-3),
        ("segmentation", ["Auto"], "f16", 0.02),
    ],
)
def test_a_sound_gpu_answers_as_the_cpu(task, asked, runs_in, most, gpu_python, scene, tmp_path):
    run = gpu_python("-c", BESIDE_THE_CPU, two_layers(tmp_path, task), scene, *asked)
    device, precision, deviation, agreement = printed(run).split()
    assert (device, precision) == ("GPU", runs_in)
    assert float(deviation) <= most and float(agreement) >= 1 - most
    assert (float(deviation) > 1e-4) == (runs_in == "f16")
    assert ("GPU has no bf16" in run.stderr) == ("bf16" in asked)


def test_requests_do_not_mix(gpu_python, exported, scene):
    """Its last layer reads the features that the check looks at."""
    path = exported("trained_pplcnet_textline_json")
    assert (
        float(printed(gpu_python("-c", BESIDE_THE_CPU, path, scene, "GPU", "f32")).split()[2])
        < 1e-3
    )


def test_verify_reports_what_f16_does_to_boxes(gpu_deploy, demo_folder, demo_onnx):
    arguments = "verify", demo_onnx, "--against", demo_folder, "--device", "GPU"
    report = printed(gpu_deploy(*arguments, CL_CONFIG_CPU_O0_VECTORIZATION="1"))
    boxes = re.search(r"GPU in f16: +(\d+) of \1 boxes matched.*at most ([\d.]+) px", report)
    assert int(boxes[1]) >= 3 and float(boxes[2]) < 3
    assert report.endswith("Near Paddle on 1 picture.\n")


@pytest.mark.parametrize("task", ENDINGS)
def test_a_bad_driver_gives_no_wrong_answer(task, gpu_deploy, scene, tmp_path):
    """With its lead, the first class wins whatever the driver does, which must hide nothing."""
    arguments = "predict", two_layers(tmp_path, task, lead=40 * (task != "embedding")), scene
    run = gpu_deploy(*arguments, FAULTY="1")
    assert "AUTO passes over GPU: GPU gives wrong answers" in run.stderr
    assert printed(run) == printed(run_deploy(*arguments, "--device", "CPU"))


def test_a_refusal_is_remembered_for_its_driver(gpu_deploy, scene, tmp_path):
    arguments = "predict", two_layers(tmp_path, "embedding"), scene
    first, second = (gpu_deploy(*arguments, FAULTY="1").stderr for _ in range(2))
    assert "Compiling" in first and "Compiling" not in second
    assert "found at an earlier start" in second and "Running on CPU" in second
    named = gpu_deploy(*arguments, "--device", "GPU", FAULTY="1")
    assert named.returncode == 1 and "Compiling" in named.stderr and not named.stdout

    first, second = (gpu_deploy(*arguments).stderr for _ in range(2))
    assert "Compiling" in first and "Compiling" not in second
    assert "Running on GPU in f16" in second


def test_the_drivers_version_is_known(gpu_python):
    code = "from deploy.backend.devices.finding import identity; print(identity('GPU')[-1])"
    assert re.match(r"20\d\d\.\d+", printed(gpu_python("-c", code)))


def test_a_folder_is_shared_in_order(gpu_python, tmp_path):
    code = """
import sys, deploy, numpy as np
from deploy.backend.probe import tensor_error
shared, alone = (deploy.load(sys.argv[1], name, None, "f32") for name in ("GPU, cpu", "CPU"))
pictures = [np.full((1000, 1000, 3), level, np.uint8) for level in range(0, 250, 2)]
for ours, theirs in zip(shared.stream(pictures), alone.stream(pictures), strict=True):
    assert tensor_error(ours.vector, theirs.vector) <= 0.001
print(shared.device, *(use.runs for use in shared.devices))
"""
    device, *runs = printed(gpu_python("-c", code, two_layers(tmp_path, "embedding"))).split()
    assert device == "GPU,CPU" and sum(map(int, runs)) == 125 and "0" not in runs


def test_benchmark_has_a_row_for_each_device_and_precision(gpu_deploy, tmp_path):
    options = "--device", "all", "--seconds", "0", "--hint", "latency", "--json"
    rows = json.loads(printed(gpu_deploy("benchmark", two_layers(tmp_path, "embedding"), *options)))
    forms = [(row["device"], row["precision"]) for row in rows]
    assert forms[0] == ("CPU", "f32") and forms[-2:] == [("GPU", "f32"), ("GPU", "f16")]
    assert all(row["agreement"] > 0.999 and row["throughput_fps"] > 0 for row in rows)
    times = [row["latency_ms"]["total"]["median"] for row in rows]
    assert [row["speedup"] for row in rows] == [round(times[0] / each, 2) for each in times]


def test_doctor_tries_the_gpu(gpu_deploy):
    sound, bad = (printed(gpu_deploy("devices", FAULTY=faulty)) for faulty in ("", "1"))
    assert re.search("GPU +works: .*f16 by default", sound) and re.search("GPU +fails", bad)


def test_a_released_detector_runs(gpu_python):
    code = """
import sys, deploy
from tests.test_interface import blocks
print(deploy.load(sys.argv[1], "GPU", None, "f32").predict(blocks()).xyxy.round(2).tolist())
"""
    path = Path(__file__).parents[1] / "data/card_1_detector.onnx"
    assert json.loads(printed(gpu_python("-c", code, path))) == [[0, 0, 32, 32]]
