"""Device choice, on boxes that the real plugins cannot stand in for."""

import threading
import time

import pytest

import deploy
from deploy.backend.compile import compiler
from deploy.backend.devices import diagnosis
from tests.devices.fake_box import INTEL, Box
from tests.devices.models import from_paddle, gated_and_pooled
from tests.helpers import run_deploy, run_python


@pytest.mark.parametrize(
    ("asked", "names", "chosen"),
    [
        ("cpu", INTEL, "CPU"),
        ("vpu", INTEL, "NPU"),
        ("Auto", INTEL, "GPU"),
        ("GPU", {"GPU.0": "Intel UHD", "GPU.1": "Intel Arc"}, "GPU.0"),
        ("Gpu.1", {"GPU.0": "Intel UHD", "GPU.1": "Intel Arc"}, "GPU.1"),
        ("AUTO", {"GPU": "NVIDIA T4"}, "CPU"),
        ("myriad", {"MYRIAD": "Movidius"}, "MYRIAD"),
    ],
)
def test_names_choose_devices(asked, names, chosen, box, demo_onnx, scene):
    box(names)
    detector = deploy.Detector(demo_onnx, asked, tune=False)
    assert detector.device == chosen
    assert len(detector.predict(scene)) >= 3


def test_the_environment_replaces_only_auto(box, demo_onnx, monkeypatch):
    box(INTEL)
    monkeypatch.setenv("DEPLOY_DEVICE", "vpu")
    assert [deploy.Detector(demo_onnx, d, tune=False).device for d in ("AUTO", "CPU")] == [
        "NPU",
        "CPU",
    ]


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ("GPU", "not available.*deploy devices"),
        ("MYRIAD", "removed in 2023.*--network-only"),
        ("cuda", "not a device"),
        ("CPU,GPU", "GPU is not available"),
        ("CPU,AUTO", "or AUTO alone"),
        ("CPU,", "not a device"),
    ],
)
def test_a_missing_device_is_an_error(asked, message, box, demo_onnx):
    box()
    with pytest.raises(deploy.DeviceError, match=message):
        deploy.Detector(demo_onnx, asked)


@pytest.mark.parametrize(
    ("fault", "message"),
    [("garbage", "wrong answers"), ("nan", "wrong answers"), ("refuses", "unsupported layer")],
)
def test_a_faulty_accelerator_is_refused_and_auto_says_so(fault, message, box, demo_onnx, caplog):
    box({"NPU": INTEL["NPU"]}, NPU=fault)
    with pytest.raises(deploy.DeviceError, match=message) as refusal:
        deploy.Detector(demo_onnx, "NPU")
    assert "--precision f32" not in str(refusal.value)
    detector = deploy.Detector(demo_onnx, tune=False)
    assert (detector.device, detector.device_reason) == ("CPU", "AUTO could not use NPU")
    assert message in caplog.text


def test_a_refusal_lasts_until_the_driver_changes(box, demo_onnx):
    fake = box({"NPU": INTEL["NPU"]}, NPU="refuses")
    assert deploy.Detector(demo_onnx, tune=False).device == "CPU"
    fake.faults, fake.compiled = {}, []
    assert deploy.Detector(demo_onnx, tune=False).device == "CPU" and not fake.compiled
    fake.driver += 1
    assert deploy.Detector(demo_onnx, tune=False).device == "NPU"


@pytest.mark.parametrize(
    ("fault", "chosen"),
    [("is full", ["GPU", "GPU"]), ("refuses", ["CPU", "GPU"]), ("garbage", ["CPU", "CPU"])],
)
def test_a_failure_that_may_pass_is_not_held_for_good(fault, chosen, box, demo_onnx, monkeypatch):
    fake = box({"GPU": INTEL["GPU"]}, GPU=fault)
    assert deploy.Detector(demo_onnx, tune=False).device == "CPU"
    fake.faults = {}
    at_once = deploy.Detector(demo_onnx, tune=False).device
    monkeypatch.setattr(time, "time", lambda now=time.time: now() + 25 * 3600)
    assert [at_once, deploy.Detector(demo_onnx, tune=False).device] == chosen


def test_naming_a_refused_device_tries_it_again(box, demo_onnx):
    fake = box({"NPU": INTEL["NPU"]}, NPU="refuses")
    assert deploy.Detector(demo_onnx, tune=False).device == "CPU"
    fake.faults = {}
    assert [deploy.Detector(demo_onnx, name).device for name in ("NPU", "AUTO")] == ["NPU"] * 2


def test_the_files_own_nodes_are_tried_before_a_device_is_given_up(box, scene, tmp_path):
    path = from_paddle(tmp_path, gated_and_pooled, [1, 3, 16, 32])
    fake = box(INTEL, NPU="HSwish")
    ours, theirs = deploy.load(path, "NPU"), deploy.load(path, "CPU", precision="f32")
    assert ["HSwish" in operators for _, operators in fake.compiled] == [True, False]
    assert ours.predict(scene).vector == pytest.approx(theirs.predict(scene).vector, abs=1e-5)


def test_auto_passes_over_an_npu_for_f32_without_compiling(box, demo_onnx, caplog):
    fake = box({"NPU": INTEL["NPU"]})
    assert deploy.Detector(demo_onnx, precision="f32", tune=False).device == "CPU"
    assert "NPU computes only in f16" in caplog.text and not fake.compiled


def test_a_long_compilation_keeps_saying_so(box, demo_onnx, monkeypatch):
    box(INTEL)
    said, real = threading.Event(), Box.compile_model
    monkeypatch.setattr(compiler, "_SECONDS_BETWEEN_REPORTS", 0.01)
    monkeypatch.setattr(compiler.log, "warning", lambda text, *_: "Still" in text and said.set())
    monkeypatch.setattr(Box, "compile_model", lambda *given: said.wait(60) and real(*given))
    assert deploy.Detector(demo_onnx, "GPU").device == "GPU" and said.is_set()


def test_what_a_driver_prints_stays_out_of_the_data(demo_onnx, scene):
    code = """
import os, deploy.cli, deploy.loading as loading
real = loading.load_to_print
loading.load_to_print = lambda *given, **more: os.write(1, b"a dump\\n") and real(*given, **more)
deploy.cli.main()
"""
    run = run_python("-c", code, "predict", demo_onnx, scene, "--no-tune")
    assert run.stdout.startswith("{") and run.stdout.count("\n") == 1 and "a dump" in run.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--device", "NPU"], "are for --graphs"),
        (["--graphs", "out", "--device", "GPU,CPU"], "one device at a time"),
        (["--graphs", "out", "--device", "cuda"], "not a device"),
        (["--graphs", "/dev/null/out"], "cannot write"),
    ],
)
def test_mistakes_with_graphs(options, message, demo_onnx):
    run = run_deploy("inspect", demo_onnx, *options)
    assert run.returncode == 1 and message in run.stderr and "Traceback" not in run.stderr


def test_doctor_runs_each_device(box, tmp_path):
    box(INTEL, NPU="garbage")
    assert [(f.device, f.status) for f in diagnosis.examine(tmp_path)] == [
        ("CPU", "works"),
        ("GPU", "works"),
        ("NPU", "fails"),
    ]


def test_doctor_tells_the_causes_apart(box, tmp_path, monkeypatch):
    def gpu():
        finding = diagnosis.examine(tmp_path)[1]
        return f"{finding.status}: {finding.detail}"

    box()
    assert gpu().startswith("no device node") and "--device /dev/dri" in gpu()
    (tmp_path / "dev/dri").mkdir(parents=True)
    (tmp_path / "dev/dri/renderD128").touch()
    assert gpu().startswith("no driver") and "intel-opencl-icd" in gpu()
    monkeypatch.setattr("os.access", lambda *_: False)
    assert gpu().startswith("no permission") and "--group-add" in gpu()
    vendor = tmp_path / "sys/class/drm/renderD128/device/vendor"
    vendor.parent.mkdir(parents=True)
    vendor.write_text("0x10de\n")
    assert gpu().startswith("not Intel")
