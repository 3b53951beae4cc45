"""Device choice, on a stand-in for boxes with accelerators. The CPU does the stand-ins' work."""

import numpy as np
import pytest

import deploy
from deploy.backend import checks, compiler, devices
from deploy.backend.openvino_api import core, ops
from deploy.backend.surgery import model_of
from deploy.tools import doctor


class Box:
    def __init__(self, names, faults):
        self.names, self.faults = {"CPU": "Some CPU", **names}, faults
        self.available_devices = list(self.names)

    def get_property(self, device, name):
        return self.names[device]

    def compile_model(self, model, device, config=None):
        fault = self.faults.get(device)
        if fault == "refuses":
            raise RuntimeError("Exception from somewhere.cpp:1:\nunsupported layer")
        if fault:
            factor = np.float32({"garbage": -1, "nan": np.nan}[fault])
            ends = [ops.multiply(result.input_value(0), factor) for result in model.get_results()]
            model = model_of(ends, model.get_parameters())
        return core().compile_model(model, "CPU", config or {})


@pytest.fixture
def box(monkeypatch, tmp_path):
    def install(names=None, **faults):
        monkeypatch.setenv("DEPLOY_CACHE", str(tmp_path / "cache"))
        for module in (devices, compiler, checks):
            monkeypatch.setattr(module, "core", lambda: Box(names or {}, faults))

    return install


INTEL = {"GPU": "Intel(R) Iris Xe", "NPU": "Intel(R) AI Boost"}


@pytest.mark.parametrize(
    ("asked", "names", "chosen"),
    [
        ("cpu", INTEL, "CPU"),
        ("iGPU", INTEL, "GPU"),
        ("gpu.0", INTEL, "GPU"),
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
    box({"GPU": "Intel UHD"}, GPU=fault)
    with pytest.raises(deploy.DeviceError, match=message):
        deploy.Detector(demo_onnx, "GPU")
    detector = deploy.Detector(demo_onnx, tune=False)
    assert (detector.device, detector.device_reason) == ("CPU", "AUTO could not use GPU")
    assert message in caplog.text


def test_doctor_runs_each_device(box, tmp_path):
    box(INTEL, NPU="garbage")
    assert [(f.device, f.status) for f in doctor.examine(tmp_path)] == [
        ("CPU", "works"),
        ("GPU", "works"),
        ("NPU", "fails"),
    ]


def test_doctor_tells_the_causes_apart(box, tmp_path, monkeypatch):
    def gpu():
        finding = doctor.examine(tmp_path)[1]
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
