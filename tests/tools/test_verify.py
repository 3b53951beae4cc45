from functools import partial

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import deploy
from deploy.loading import predictor_for
from deploy.tools.agreement import mean_agreement
from deploy.tools.verify import verdict as verdicts
from deploy.tools.verify import verify
from deploy.tools.verify.tally import boxes_missed
from tests.helpers import run_deploy
from tests.paddle_programs import Yolo, detector_folder, quantised_detector_folder, ssd_folder

# PaddleX caps this model's scores just under 1, where hundreds of them meet on the bundled picture.
TIED = "v1_ppyolo_r50_dcn"


def corrupted(source, path, which):
    """A copy with one filter of one convolution changed, and the name of that layer's output."""
    model = onnx.load(source)
    conv = [node for node in model.graph.node if node.op_type == "Conv"][which]
    weight = next(x for x in model.graph.initializer if x.name == conv.input[1])
    values = numpy_helper.to_array(weight).copy()
    values[0] += np.abs(values).max()
    weight.CopyFrom(numpy_helper.from_array(values, weight.name))
    onnx.save(model, path)
    return path, conv.output[0]


def test_a_faithful_export_passes(demo_onnx, demo_folder):
    run = run_deploy("verify", demo_onnx, "--against", demo_folder)
    assert run.returncode == 0, run.stdout + run.stderr
    assert run.stdout.count("boxes matched") == 2 and "Same as Paddle" in run.stdout


def test_a_corrupted_weight_is_caught_and_placed(demo_onnx, demo_folder, tmp_path):
    path, tensor = corrupted(demo_onnx, tmp_path / "bad.onnx", 3)
    run = run_deploy("verify", path, "--against", demo_folder)
    assert run.returncode == 1
    assert f"first tensor that diverges is {tensor} " in run.stdout


def test_a_corrupted_weight_is_placed_in_a_protobuf_model(shared_model, exported, tmp_path):
    path, tensor = corrupted(exported("v1_mobilenetv2"), tmp_path / "bad.onnx", 20)
    verdict = verify(path, shared_model("v1_mobilenetv2"))
    assert not verdict.passed and tensor in verdict.lines[-1]


@pytest.mark.parametrize(
    "name",
    ["v2_ppyolo_tiny", "v3_picodet_s", "v1_faster_rcnn_fpn", "v1_fastscnn", "v3_ppliteseg",
     "trained_ppocr_det", "trained_ppocr_cls", "trained_facemask_ssd", "v3_embedding"],
)  # fmt: skip
def test_reference_models_pass(name, shared, shared_model, exported):
    verdict = verify(exported(name), shared_model(name), shared / "coco/val", most=1)
    assert verdict.passed, verdict.lines


@pytest.mark.parametrize("build", [ssd_folder, quantised_detector_folder])
def test_ssd_and_quantised_detectors_pass(build, tmp_path):
    folder = build(tmp_path)
    verdict = verify(deploy.export(folder, tmp_path / "model.onnx"), folder)
    assert verdict.passed, verdict.lines
    assert all("boxes matched" in line and " 0 of 0" not in line for line in verdict.lines[:2])


@pytest.mark.parametrize(
    ("has_nms", "options"), [(False, {}), (True, {"batch": 2}), (True, {"network_only": True})]
)
def test_other_kinds_of_export_pass(has_nms, options, tmp_path):
    folder = detector_folder(lambda: Yolo(has_nms), tmp_path / "yolo")
    verdict = verify(deploy.export(folder, tmp_path / "model.onnx", **options), folder)
    assert verdict.passed, verdict.lines
    assert "boxes matched" in verdict.lines[1] and " 0 of 0" not in verdict.lines[1]


def test_a_quantised_model_keeps_its_answers_at_the_default_precision(scene, tmp_path):
    path = deploy.export(quantised_detector_folder(tmp_path), tmp_path / "model.onnx")
    usual, exact = (deploy.Detector(path, "CPU", 0, p).predict(scene) for p in (None, "f32"))
    assert len(exact) and mean_agreement([usual], [exact]) > 0.8


def test_matrix_nms_fills_its_rows_when_scores_saturate(shared_model, exported):
    verdict = verify(exported("v2_ppyolo_r50_dcn"), shared_model("v2_ppyolo_r50_dcn"))
    assert verdict.passed and "100 of 100" in verdict.lines[0], verdict.lines


def test_tied_scores_are_compared_in_two_halves(shared_model, exported):
    verdict = verify(exported(TIED), shared_model(TIED))
    assert verdict.passed and "equal scores" in verdict.lines[2], verdict.lines
    assert all("100 of 100" in line for line in verdict.lines[:2])


@pytest.mark.parametrize(
    ("right", "wrong"),
    [('"normalized": false', '"normalized": true'), ('"scale_x_y": 1.04', '"scale_x_y": 1.14')],
)
def test_tied_scores_hide_no_fault_in_either_half(
    right, wrong, shared_model, exported, tmp_path, monkeypatch
):
    monkeypatch.setattr(verdicts, "predictor_for", partial(predictor_for, tune=False))
    model = onnx.load(exported(TIED))
    (card,) = model.metadata_props
    assert right in card.value
    card.value = card.value.replace(right, wrong)
    onnx.save(model, tmp_path / "bad.onnx")
    verdict = verify(tmp_path / "bad.onnx", shared_model(TIED))
    assert not verdict.passed and "100 of 100" in verdict.lines[0], verdict.lines


def test_a_box_found_twice_is_a_mismatch():
    boxes = np.float32([[0, 0, 9, 9], [0, 0, 9, 9], [20, 20, 30, 30]])
    twice = deploy.Detections(boxes, np.float32([0.9, 0.9, 0.1]), np.zeros(3, int), [""] * 3)
    assert (boxes_missed(twice, twice), boxes_missed(twice, twice[1:])) == (0, 1)


def test_another_model_is_explained(demo_onnx, shared_model):
    with pytest.raises(deploy.ModelError, match="not one model"):
        verify(demo_onnx, shared_model("v1_mobilenetv2"))
