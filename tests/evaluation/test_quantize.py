import numpy as np
import pytest

import deploy
from deploy.backend.graph.editing import model_of
from deploy.backend.kernels import build
from deploy.backend.model_file import ModelFile, save_ir
from deploy.backend.openvino_api import ops
from deploy.evaluation.verify.tasks import criteria_of
from deploy.media.pictures.decoding import save
from deploy.quantization.quantize import QuantizationReport, quantize
from deploy.quantization.sensitivity import most_sensitive_first
from tests.tiny_models import colour_classifier, flat


def test_int8_is_smaller_agrees_and_loads(
    demo_int8, demo_onnx, calibration_pictures, scene, tmp_path
):
    path, report = demo_int8
    assert (report.calibrated_on, report.judged_on) == (9, 3)
    assert report.size[1] < 0.42 * report.size[0]
    assert sorted(x.name for x in path.parent.iterdir()) == ["small.bin", "small.xml"]

    small, original = deploy.Detector(path), deploy.Detector(demo_onnx)
    assert small.precision.startswith("int8")
    assert small.labels == original.labels
    assert (
        criteria_of("detection").mean_agreement([small.predict(scene)], [original.predict(scene)])
        > 0.85
    )
    with pytest.raises(deploy.ModelError, match="quantised already"):
        quantize(path, calibration_pictures, tmp_path / "again.xml")


def test_int8_runs_on_the_kernels_as_accurately_as_in_openvino(
    demo_int8, demo_onnx, calibration_pictures, kernels, monkeypatch, tmp_path
):
    monkeypatch.setattr(build, "has_amx", lambda: False)
    monkeypatch.setenv("DEPLOY_CACHE", str(tmp_path))
    tuned, plain = (deploy.load(demo_int8[0], "CPU", tune=x) for x in (True, False))
    assert "one product" in tuned.tuning
    pictures = sorted(calibration_pictures.iterdir())
    expected = deploy.load(demo_onnx, "CPU").predict(pictures)
    ours, theirs = (
        criteria_of("detection").mean_agreement(x.predict(pictures), expected)
        for x in (tuned, plain)
    )
    assert theirs - 0.01 < ours < 1  # so few boxes leave that much to chance


def test_a_strict_limit_returns_layers_to_float(demo_onnx, calibration_pictures, tmp_path):
    report = quantize(demo_onnx, calibration_pictures, tmp_path / "strict.xml", max_loss=0)
    assert report.float_layers
    assert "not worth it for this model" in report.conclusion


def test_labels_are_the_judge_when_given(tmp_path):
    for index in range(8):
        name, colour = (("red", (200, index, 0)), ("blue", (0, index, 200)))[index % 2]
        save(tmp_path / f"images/{name}/{index}.png", flat(*colour))
    model = colour_classifier(tmp_path, labels=["red", "绿色", "blue"])
    report = quantize(model, tmp_path / "images", tmp_path / "q.xml", tmp_path / "images")
    assert (report.metric_name, report.accuracy) == ("top1", (1, 1))
    assert deploy.load(tmp_path / "q.xml").predict(flat(0, 200, 0)).names[0] == "绿色"


def test_the_layer_behind_an_outlier_ranks_first():
    x = y = ops.parameter([1, 2, 8, 8], np.float32)
    # The first layer blows one channel up, so the second's input has no levels left for the other.
    for name, gains in (("widens", [1000, 1]), ("suffers", [0.001, 1]), ("plain", [1, 1])):
        y = ops.convolution(
            y,
            np.diag(gains).astype("f")[..., None, None],
            [1, 1],
            [0, 0],
            [0, 0],
            [1, 1],
            name=name,
        )
    feed = [np.random.default_rng(0).random((1, 2, 8, 8), np.float32)]
    assert most_sensitive_first(model_of([y], [x]), [feed])[0] == "suffers"


def test_no_gain_in_speed_is_said_plainly():
    report = QuantizationReport("AP", (0.5, 0.5), (4, 1), (0.010, 0.0099), 0.01, 48, 16, [])
    assert report.conclusion.startswith("INT8 is not worth it on this machine")


def test_the_float_model_is_never_replaced(tmp_path):
    save(tmp_path / "images/a.png", flat(9, 9, 9))
    save_ir(ModelFile(colour_classifier(tmp_path)).graph(), path := tmp_path / "a.xml")
    with pytest.raises(deploy.ConfigError, match="would replace the float model"):
        quantize(path, tmp_path / "images", path)


def test_one_folder_calibrates_and_another_judges(tmp_path):
    for index, colour in enumerate([(200, 9, 9), (9, 200, 9), (9, 9, 200)] * 2):
        save(tmp_path / "all" / ("red" if index == 0 else "more") / f"{index}.png", flat(*colour))
    model, judged = colour_classifier(tmp_path / "model"), tmp_path / "all/red"
    report = quantize(model, tmp_path / "all", tmp_path / "a.xml", judge_images=judged)
    assert (report.calibrated_on, report.judged_on) == (5, 1)
