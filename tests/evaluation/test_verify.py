from pathlib import Path

import cv2
import numpy as np
import pytest
from typer.testing import CliRunner

import deploy
from deploy.cli.app import app
from deploy.evaluation.verify import verify
from deploy.evaluation.verify.tasks import criteria_of
from tests.paddle_programs import Yolo, detector_folder, ssd_folder


def test_a_faithful_export_passes(demo_onnx, demo_folder):
    run = CliRunner().invoke(app, ["verify", str(demo_onnx), "--against", str(demo_folder)])
    assert run.exit_code == 0, (run.output, run.exception)
    assert run.stdout.count("boxes matched") == 3 and "Same as Paddle" in run.stdout
    assert "Paddle itself: " in run.stdout and "with input noise of 1e-05" in run.stdout
    assert "scale_factor was adjusted" in run.stdout and "excused" not in run.stdout


@pytest.mark.parametrize(
    "name",
    ["v2_ppyolo_tiny", "v3_picodet_s", "v1_faster_rcnn_fpn", "v1_fastscnn", "v3_ppliteseg",
     "trained_ppocr_det", "trained_ppocr_cls", "trained_facemask_ssd", "v3_embedding"],
)  # fmt: skip
def test_reference_models_pass(name, shared, shared_model, exported):
    result = verify(exported(name), shared_model(name), shared / "coco/val", most=1)
    assert result.passed, result.lines


@pytest.fixture
def ssd(tmp_path):
    folder = ssd_folder(tmp_path)
    return deploy.export(folder, tmp_path / "model.onnx"), folder


@pytest.mark.parametrize("model", ["ssd", "quantised_detector"])
def test_ssd_and_quantised_detectors_pass(model, request):
    result = verify(*request.getfixturevalue(model))
    assert result.passed, result.lines
    assert all("boxes matched" in line and " 0 of 0" not in line for line in result.lines[:2])


@pytest.mark.parametrize(
    ("has_nms", "options"), [(False, {}), (True, {"batch": 2}), (True, {"network_only": True})]
)
def test_other_kinds_of_export_pass(has_nms, options, tmp_path):
    folder = detector_folder(lambda: Yolo(has_nms), tmp_path / "yolo")
    result = verify(deploy.export(folder, tmp_path / "model.onnx", **options), folder)
    assert result.passed, result.lines
    assert "boxes matched" in result.lines[1] and " 0 of 0" not in result.lines[1]


def test_a_quantised_model_keeps_its_answers_at_the_default_precision(quantised_detector, scene):
    path, _ = quantised_detector
    usual, exact = (deploy.Detector(path, "CPU", 0, p).predict(scene) for p in (None, "f32"))
    assert len(exact) and criteria_of("detection").mean_agreement([usual], [exact]) > 0.8


def test_matrix_nms_fills_its_rows_when_scores_saturate(shared_model, exported, untuned):
    result = verify(exported("v2_ppyolo_r50_dcn"), shared_model("v2_ppyolo_r50_dcn"))
    assert result.passed and "100 of 100" in result.lines[0], result.lines


def test_no_boxes_are_not_called_a_match(shared_model, exported, tmp_path, untuned):
    cv2.imwrite(str(tmp_path / "blank.png"), np.full((64, 64, 3), 128, np.uint8))
    result = verify(exported("trained_yolov3_coco"), shared_model("trained_yolov3_coco"), tmp_path)
    assert result.passed
    assert all("boxes were not compared" in line for line in result.lines[:2]), result.lines


def test_a_quantised_model_also_runs_on_int8_kernels(quantised_detector):
    lines = verify(*quantised_detector).lines
    assert lines[2].startswith("INT8 kernels:") and "boxes matched" in lines[2], lines


def test_a_config_with_a_threshold_has_every_class_compared(shared_model, tmp_path, untuned):
    folder = shared_model("v3_resnet18")
    config = Path(__file__).parents[1] / "data/cases/pulc_thresh.yaml"
    result = verify(deploy.export(folder, tmp_path / "model.onnx", config=config), folder)
    assert result.passed and "1 of 1 top-1" in result.lines[1], result.lines


def test_another_model_is_explained(demo_onnx, shared_model):
    with pytest.raises(deploy.ModelError, match="not the same model"):
        verify(demo_onnx, shared_model("v1_mobilenetv2"))


def test_saturated_scores_are_excused_only_as_ties_at_the_limit(shared, shared_model, exported):
    name = "v2_ppyolo_tiny"
    result = verify(exported(name), shared_model(name), shared / "coco/val/000000000632.jpg")
    assert result.passed and "excused as tied at a limit" in result.lines[0], result.lines


def test_an_int8_file_of_a_float_model_need_only_be_near(demo_int8, demo_folder):
    small, _ = demo_int8
    result = verify(small, demo_folder)
    assert (
        result.lines[-1] == "Near Paddle on 1 picture." and "need only be near" in result.lines[2]
    )

    with pytest.MonkeyPatch.context() as patch:
        predict = deploy.Detector.predict
        patch.setattr(deploy.Detector, "predict", lambda *given: predict(*given)[2:])
        assert not verify(small, demo_folder).passed
