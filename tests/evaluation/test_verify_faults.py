"""Faults of each kind, planted: verify must catch each, and say where it is."""

import json
import shutil
from dataclasses import replace

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from typer.testing import CliRunner

import deploy
from deploy.backend.stages import graph
from deploy.cli.app import app
from deploy.evaluation.verify import verify
from tests.helpers import drop_checksum

pytestmark = pytest.mark.usefixtures("untuned")
# PaddleX caps this model's scores just under 1, where hundreds of them meet on the bundled picture.
TIED = "v1_ppyolo_r50_dcn"


def corrupted(source, path, which):
    """A copy with one filter of one convolution changed, and the name of that layer's output."""
    model = onnx.load(source)
    conv = [node for node in model.graph.node if node.op_type == "Conv"][which]
    name = conv.input[1]
    while maker := next((node for node in model.graph.node if name in node.output), None):
        name = maker.input[0]
    weight = next(x for x in model.graph.initializer if x.name == name)
    values = numpy_helper.to_array(weight).copy()
    values[0] = np.abs(values).max()
    weight.CopyFrom(numpy_helper.from_array(values, weight.name))
    onnx.save(drop_checksum(model), path)
    return path, conv.output[0]


def with_card_changed(source, path, right, wrong):
    model = onnx.load(source)
    (card,) = (x for x in model.metadata_props if x.key == "deploy.card")
    assert right in card.value
    card.value = card.value.replace(right, wrong)
    onnx.save(model, path)
    return path


def plant(monkeypatch, kind, fault):
    predict = kind.predict
    monkeypatch.setattr(kind, "predict", lambda *arguments: fault(predict(*arguments)))


def test_a_weight(demo_onnx, demo_folder, tmp_path):
    path, tensor = corrupted(demo_onnx, tmp_path / "bad.onnx", 3)
    run = CliRunner().invoke(app, ["verify", str(path), "--against", str(demo_folder)])
    assert run.exit_code == 1
    assert f"first tensor that diverges is {tensor} " in run.stdout


def test_a_weight_of_a_protobuf_model(shared_model, exported, tmp_path):
    path, tensor = corrupted(exported("v1_mobilenetv2"), tmp_path / "bad.onnx", 20)
    result = verify(path, shared_model("v1_mobilenetv2"))
    assert not result.passed and tensor in result.lines[-1]


def test_a_weight_of_a_quantised_model(quantised_detector, tmp_path):
    model, folder = quantised_detector
    path, _ = corrupted(model, tmp_path / "bad.onnx", 1)
    result = verify(path, folder)
    assert not result.passed and ".quantized.dequantized" in result.lines[-1], result.lines


def test_a_higher_score_threshold(shared, shared_model, tmp_path):
    def with_threshold(value):
        folder = shutil.copytree(shared_model("trained_yolov3_coco_json"), tmp_path / str(value))
        (file,) = folder.glob("*.json")
        program = json.loads(file.read_text())
        for op in program["program"]["regions"][0]["blocks"][0]["ops"]:
            if "multiclass_nms" in op["#"]:
                next(a for a in op["A"] if a["N"] == "score_threshold")["AT"]["D"] = value
        file.write_text(json.dumps(program))
        return folder

    (tmp_path / "skier").mkdir()
    shutil.copy(shared / "coco/val/000000000785.jpg", tmp_path / "skier")
    path = deploy.export(with_threshold(0.9), tmp_path / "model.onnx")
    result = verify(path, with_threshold(0.5), tmp_path / "skier")
    assert not result.passed and "in its NMS" in result.lines[-1]
    assert all("1 of 2 boxes matched" in line for line in result.lines[:2]), result.lines


def changed(found, row, **columns):
    copies = {name: getattr(found, name).copy() for name in columns}
    for name, step in columns.items():
        copies[name][row] += step
    return replace(found, **copies)


BOX_FAULTS = {
    "best dropped": lambda found: found[1:],
    "moved": lambda found: changed(found, 0, xyxy=8),
    "relabelled": lambda found: changed(found, 0, class_id=1),
}
FAINT_FAULTS = {
    "last dropped": lambda found: found[:-1],
    "last moved": lambda found: changed(found, -1, xyxy=1),
    "last relabelled": lambda found: changed(found, -1, class_id=1),
    "rescored": lambda found: changed(found, 0, confidence=-0.005),
    "doubled": lambda found: found[[0, *range(len(found))]],
    "all dropped": lambda found: found[:0],
}


@pytest.mark.parametrize("fault", BOX_FAULTS | FAINT_FAULTS)
def test_a_box(fault, demo_onnx, demo_folder, monkeypatch):
    plant(monkeypatch, deploy.Detector, (BOX_FAULTS | FAINT_FAULTS)[fault])
    result = verify(demo_onnx, demo_folder)
    assert not result.passed and "reading the result" in result.lines[-1], result.lines


@pytest.mark.parametrize("fault", BOX_FAULTS)
def test_a_box_of_a_quantised_model(fault, quantised_detector, monkeypatch):
    plant(monkeypatch, deploy.Detector, BOX_FAULTS[fault])
    result = verify(*quantised_detector)
    assert not result.passed, result.lines


@pytest.mark.parametrize(
    ("right", "wrong", "stage"),
    [
        ('"scale_x_y": 1.0', '"scale_x_y": 1.5', "in the decoding of YOLO's heads"),
        ('"keep_top_k": 100', '"keep_top_k": 1', "in NMS"),
    ],
)
def test_a_stage_of_the_fast_path(right, wrong, stage, demo_onnx, demo_folder, tmp_path):
    result = verify(with_card_changed(demo_onnx, tmp_path / "bad.onnx", right, wrong), demo_folder)
    assert not result.passed and stage in result.lines[-1], result.lines


@pytest.mark.parametrize("name", [None, "v3_picodet_s", "v1_fastscnn", "v3_embedding"])
def test_the_network_of_the_fast_path(name, demo_onnx, demo_folder, request, monkeypatch, tmp_path):
    # The fault is compiled in, so it needs a cache of its own.
    monkeypatch.setenv("DEPLOY_CACHE", str(tmp_path))
    model, folder = demo_onnx, demo_folder
    if name:
        model, folder = (request.getfixturevalue(x)(name) for x in ("exported", "shared_model"))
    take_pixels = graph.take_pixels

    def unshifted(old, steps):
        return take_pixels(old, steps.model_copy(update={"mean": [0.0] * 3}))

    monkeypatch.setattr(graph, "take_pixels", unshifted)
    result = verify(model, folder)
    assert not result.passed and "in the network" in result.lines[-1], result.lines


def test_a_region_of_a_mask(shared_model, exported, monkeypatch):
    def patched(result):
        rows, columns = result.mask.shape
        result.mask[: rows // 20, : columns // 20] ^= 1
        return result

    plant(monkeypatch, deploy.Segmenter, patched)
    result = verify(exported("trained_humanseg_lite"), shared_model("trained_humanseg_lite"))
    assert not result.passed and "99.7" in result.lines[1], result.lines


def test_the_best_class(shared_model, exported, monkeypatch):
    plant(monkeypatch, deploy.Classifier, lambda found: found[::-1])
    result = verify(exported("trained_ppocr_cls"), shared_model("trained_ppocr_cls"))
    assert not result.passed and "0 of 1 top-1" in result.lines[1], result.lines


def test_tied_scores_are_compared_in_two_halves(shared_model, exported):
    """It must be untuned: any Winograd's rounding can move a few boxes of so unsteady a model."""
    result = verify(exported(TIED), shared_model(TIED))
    assert result.passed and "equal scores" in result.lines[3], result.lines
    assert all("100 of 100" in line for line in result.lines[:2])


@pytest.mark.parametrize(
    ("right", "wrong", "stage"),
    [
        ('"normalized": false', '"normalized": true', "in NMS"),
        ('"scale_x_y": 1.04', '"scale_x_y": 1.14', "in the decoding"),
    ],
)
def test_either_half_among_tied_scores(right, wrong, stage, shared_model, exported, tmp_path):
    path = with_card_changed(exported(TIED), tmp_path / "bad.onnx", right, wrong)
    result = verify(path, shared_model(TIED))
    assert not result.passed and "100 of 100" in result.lines[0], result.lines
    assert stage in result.lines[-1]
