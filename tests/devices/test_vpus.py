"""The real compilers of the NPU and the Myriad X. Nothing runs on either."""

import json

import onnx
import pytest

import deploy
from deploy.backend.model_file import ModelFile
from deploy.backend.openvino_api import core
from tests.devices.models import deformable, from_paddle, gated_and_pooled, two_layers
from tests.helpers import run_deploy
from tests.tiny_models import colour_classifier, flat

NPU_COMPILE = "scripts/devices/npu_compile.py"


def operators(graph):
    return {node.get_type_name() for node in graph.get_ops()}


def graphs(model, folder, device):
    run = run_deploy("inspect", model, "--graphs", folder, "--device", device, "--json")
    assert run.returncode == 0, run.stderr
    return json.loads(run.stdout)["graphs"]


@pytest.fixture(scope="module")
def deformable_onnx(tmp_path_factory):
    return from_paddle(tmp_path_factory.mktemp("deformable"), deformable, [1, 3, 19, 19])


def test_only_the_npu_gets_a_deformable_convolution_spelled_out(deformable_onnx, tmp_path):
    for device, is_restored in {"vpu": False, "GPU": True, "CPU": True}.items():
        (path,) = graphs(deformable_onnx, tmp_path / device, device)
        graph = core().read_model(path)
        assert ("DeformableConvolution" in operators(graph)) == is_restored
        assert graph.input().element_type.get_type_name() == "u8"


def test_the_npu_compiles_its_own_form_and_fails_quietly(windows_python, deformable_onnx, tmp_path):
    own = graphs(deformable_onnx, tmp_path / "npu", "NPU")
    own += graphs(two_layers(tmp_path, "segmentation"), tmp_path / "mask", "NPU")
    run = windows_python(NPU_COMPILE, 3720, *own)
    assert (run.returncode, run.stdout) == (0, "")
    run = windows_python(NPU_COMPILE, 3720, *graphs(deformable_onnx, tmp_path / "gpu", "GPU"))
    assert (run.returncode, run.stdout) == (1, "") and "Compilation failed" in run.stderr


def test_the_npu_is_not_advised_to_use_f32(windows_python):
    code = """
from deploy.backend.devices import precisions
print(precisions.offered_by("NPU"), precisions.advice("NPU", "f16"))
precisions.to_ask_of("NPU", "f32")
"""
    run = windows_python("-c", code)
    assert "['f16'] Try a newer driver, or --device CPU." in run.stdout
    assert "NPU computes only in f16, not in f32. Leave out --precision" in run.stderr


def test_gates_are_spelled_out_in_the_file_and_restored_at_load(tmp_path):
    path = from_paddle(tmp_path, gated_and_pooled, [1, 3, 16, 32])
    assert not {"HardSigmoid", "MatMul"} & {node.op_type for node in onnx.load(path).graph.node}
    restored = operators(ModelFile(path).graph())
    assert {"HSwish", "HardSigmoid"} <= restored and "Clamp" not in restored


def test_the_myriad_compiles_gates_and_adaptive_pooling(myriad_compile, tmp_path):
    path = from_paddle(tmp_path, gated_and_pooled, [1, 3, 16, 32], network_only=True)
    run = myriad_compile(path)
    assert run.returncode == 0, run.stderr
    assert path.with_suffix(".blob").read_bytes().startswith(b"\x7felf")


def test_a_spelled_out_gate_still_counts_as_a_probability(tmp_path):
    classifier = deploy.load(colour_classifier(tmp_path, "HardSigmoid"), precision="f32")
    assert classifier.predict(flat(100, 50, 0)).confidence == pytest.approx([0.9, 0.7, 0.5])
