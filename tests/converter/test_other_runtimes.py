"""For a colleague without this package: `--single-input`, and OpenVINO's model_api."""

import cv2
import numpy as np
import onnx
import pytest

import deploy
from deploy.backend.devices.settings import F32
from deploy.backend.model_file import ModelFile
from deploy.backend.openvino_api import core
from deploy.backend.runtime.inputs import graph_inputs
from deploy.evaluation.verify import verify
from tests.helpers import assert_same_rows, export_reference, rows_of
from tests.paddle_programs import onnxruntime_session, ssd_folder
from tests.tiny_models import colour_classifier, node, tiny_model
from tests.toolkits.wheels import on_path


@pytest.fixture(scope="module")
def photo(shared):
    return cv2.imread(str(shared / "coco/val/000000000139.jpg"))


def predictor(path):
    return deploy.load(path, "CPU", precision="f32", tune=False)


def on_canvas(path, photo):
    """Nobody resizes it, so that no difference between libraries shows."""
    return cv2.resize(photo, ModelFile(path).card.preprocess.size[::-1])


def model_api(path):
    with on_path("openvino-model-api==0.4.7"):
        from model_api.adapters import OpenvinoAdapter
        from model_api.models import Model

    adapter = OpenvinoAdapter(core(), str(path), device="CPU", plugin_config=F32)
    return Model.create_model(adapter)


@pytest.mark.parametrize(
    "name", ["trained_yolov3_coco", "v2_rtdetr_r18", "v1_faster_rcnn_fpn", "ssd"]
)
def test_one_picture_gives_boxes_on_its_canvas(name, shared_model, photo, tmp_path):
    if name == "ssd":
        folder, export = ssd_folder(tmp_path / "ssd"), deploy.export
    else:
        folder, export = shared_model(name), export_reference
    path = export(folder, tmp_path / "single.onnx", single_input=True)
    session, ours = onnxruntime_session(path), predictor(path)
    (pixels,) = session.get_inputs()
    picture = cv2.resize(photo, ours.card.preprocess.size[::-1])
    feed = {pixels.name: graph_inputs(picture, ours.card)[0][pixels.name]}
    (boxes,), (labels,) = session.run(["boxes", "labels"], feed)
    expected = rows_of(ours.predict(picture, 0))
    assert len(expected) > 3
    assert_same_rows(np.column_stack([labels, boxes[:, 4], boxes[:, :4]]), expected)


def test_such_a_file_still_predicts_verifies_and_takes_new_labels(
    demo_folder, demo_onnx, scene, tmp_path
):
    path = deploy.export(demo_onnx, tmp_path / "single.onnx", single_input=True)
    assert verify(path, demo_folder).passed
    config = demo_folder / "infer_cfg.yml"
    path = deploy.export(path, tmp_path / "again.onnx", config=config, labels=["a b", "c", "d"])
    found, expected = (predictor(x).predict(scene) for x in (path, demo_onnx))
    assert_same_rows(
        rows_of(found), rows_of(expected), corner=2
    )  # YOLO clips a canvas's pixel early
    assert {x.key: x.value for x in onnx.load(path).metadata_props}[
        "model_info labels"
    ] == "a_b c d"


def test_model_api_opens_a_detector(shared_model, photo, tmp_path):
    folder = shared_model("trained_yolov3_coco")
    path = deploy.export(folder, tmp_path / "single.onnx", single_input=True)
    their_model, our_model = model_api(path), predictor(path)
    for picture, score, corner in ((on_canvas(path, photo), 0.002, 0.51), (photo, 0.05, 3)):
        theirs, ours = their_model(picture), our_model.predict(picture)
        rows = np.column_stack([theirs.labels, theirs.scores, theirs.bboxes])
        assert len(ours) and sorted(theirs.label_names) == sorted(ours.names)
        assert_same_rows(rows, rows_of(ours), score, corner)


def test_model_api_opens_a_classifier(exported, photo):
    picture = on_canvas(path := exported("trained_pplcnet_textline_json"), photo)
    (theirs,), ours = model_api(path)(picture).top_labels, predictor(path).predict(picture)
    assert (theirs.name, theirs.confidence) == (
        ours.names[0],
        pytest.approx(ours.confidence[0], abs=1e-4),
    )


@pytest.mark.parametrize(
    ("name", "is_single"), [("trained_humanseg_lite", False), ("v2_fastscnn", True)]
)
def test_model_api_opens_a_segmenter(name, is_single, shared_model, shared, tmp_path):
    path = export_reference(shared_model(name), tmp_path / "a.onnx", single_input=is_single)
    picture = on_canvas(path, cv2.imread(str(shared / "coco/val/000000000785.jpg")))
    ours = predictor(path).predict(picture).mask
    assert (
        len(np.unique(ours)) > 1 and np.mean(model_api(path)(picture).resultImage == ours) > 0.999
    )


def test_what_model_api_would_misread_gets_no_metadata_and_a_departure_a_note(tmp_path, caplog):
    def keys(path):
        return {x.key for x in onnx.load(path).metadata_props}

    assert keys(colour_classifier(tmp_path, "Sigmoid")) == {"deploy.card", "deploy.weights_sha256"}
    path = colour_classifier(tmp_path, fit="crop", short_side=10)
    assert "model_info note" in keys(path)
    deploy.export(path, tmp_path / "single.onnx", single_input=True)
    assert "crops the largest middle part" in caplog.text
    path = tiny_model(tmp_path, [node("Relu", ["x"], ["y"])], batch=2)
    with pytest.raises(deploy.ConfigError, match="batch of 1"):
        deploy.export(path, tmp_path / "single.onnx", single_input=True)
