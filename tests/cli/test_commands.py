import json

import pytest

from deploy.cli.app import COMMANDS
from deploy.media.pictures.decoding import decode
from tests.helpers import run_deploy, run_python


def test_demo_prints_and_draws_all_three_kinds(tmp_path, scene):
    run = run_deploy("demo", "--save", tmp_path)
    assert {line.split()[0] for line in run.stdout.splitlines()} == {
        "qr_code",
        "aruco_marker",
        "barcode",
    }
    assert decode(tmp_path / "scene_found.jpg").shape == decode(scene).shape


def test_export_then_inspect(demo_folder, tmp_path):
    (tmp_path / "names.txt").write_text("二维码\nmarker\nbar code\n", "utf-8")
    path = tmp_path / "new folder/模型.onnx"
    run_deploy(
        "export", demo_folder, "-o", path, "--size", "96x160", "--labels", tmp_path / "names.txt"
    )
    facts = json.loads(run_deploy("inspect", path, "--json").stdout)
    assert facts["inputs"]["image"] == "float32 [1, 3, 96, 160]"
    assert facts["card"]["labels"] == ["二维码", "marker", "bar code"]
    assert "device → nms" in run_deploy("inspect", path).stdout


def test_inspect_names_what_would_not_convert(demo_folder, tmp_path):
    for file in demo_folder.iterdir():
        (tmp_path / file.name).write_bytes(file.read_bytes().replace(b"1.yolo_box", b"1.novelty"))
    assert "unsupported  novelty ×2" in run_deploy("inspect", tmp_path).stdout


def test_benchmark_reports_each_stage(demo_onnx):
    report = json.loads(run_deploy("benchmark", demo_onnx, "--json", "--seconds", 0).stdout)
    assert list(report["latency_ms"]) == ["preprocess", "inference", "postprocess", "total"]
    assert all(0 < stage["median"] <= stage["p99"] for stage in report["latency_ms"].values())
    assert min(report["throughput_fps"], report["load_seconds"], report["peak_memory_mb"]) > 0
    assert "p99 ms" in run_deploy("benchmark", demo_onnx, "--seconds", 0).stdout


def test_devices_finds_the_cpu():
    assert run_deploy("devices").stdout.startswith("CPU    works")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["export", "nowhere", "-o", "x.onnx"], "nowhere does not exist"),
        (["export", "nowhere", "-o", "x.onnx", "--size", "big"], "HEIGHTxWIDTH"),
        (["predict", "nowhere.onnx", "a.jpg"], "No such file"),
        (["quantize", "a.onnx", "--images", ".", "-o", "a.onnx"], ".xml"),
    ],
)
def test_a_mistake_is_a_message_not_a_traceback(arguments, message):
    run = run_deploy(*arguments)
    assert (run.returncode, run.stdout) == (1, "")
    assert message in run.stderr and "Traceback" not in run.stderr


def test_a_missing_extra_gives_its_install_command(demo_onnx, demo_folder):
    code = "import sys; sys.modules['paddle'] = None; from deploy.cli import main; main()"
    run = run_python("-c", code, "verify", demo_onnx, "--against", demo_folder)
    assert run.returncode == 1 and "pip install '.[paddle]'" in run.stderr


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example_and_loads_nothing_heavy(command):
    run = run_python("-X", "importtime", "-m", "deploy", command, "--help")
    assert f"Example: deploy {command}" in run.stdout
    imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert not imported & {"numpy", "cv2", "openvino", "onnx", "rich"}
