"""Detectors with unusual inputs, labels and endings, and files that are exported again."""

import numpy as np
import onnx
import paddle
import pytest
import yaml

import deploy
from deploy.backend.runtime.inputs import graph_inputs
from deploy.media.pictures.decoding import decode
from tests.helpers import assert_same_rows, rows_of
from tests.paddle_programs import (
    Yolo,
    card_of,
    detector_folder,
    multiclass_nms,
    run_onnxruntime,
    save_network,
    ssd_folder,
)

CONFIG = {"task": "detection", "mean": 0.5, "std": 0.25}


def rows(path, picture):
    found = deploy.Detector(path, precision="f32", tune=False).predict(picture, 0)
    assert len(found)
    return rows_of(found)


def export(folder, **config):
    (folder / "own.yml").write_text(yaml.safe_dump(CONFIG | config))
    return deploy.export(folder, folder / "model.onnx", config=folder / "own.yml")


class OneSize(Yolo):
    """Its size is an int32 under a name that R-CNNs use for another thing."""

    def forward(self, image, image_shape):
        heads = [
            paddle.vision.ops.yolo_box(head, image_shape, [16, 24, 24, 16], 3, 0.005, stride)
            for stride, head in self.raw_heads(image).items()
        ]
        boxes, scores = [paddle.concat([head[i] for head in heads], 1) for i in range(2)]
        return multiclass_nms(boxes, scores.transpose([0, 2, 1]))[0]


@pytest.mark.parametrize("graph_format", ["pdmodel", "json"])
def test_an_input_that_feeds_yolo_box_is_the_pictures_size(graph_format, scene, tmp_path):
    specs = {"image": [None, 3, 64, 96], "image_shape": ([None, 2], "int32")}
    save_network(OneSize, specs, tmp_path, graph_format)
    path = export(tmp_path)
    assert card_of(path).inputs["image_shape"] == "picture_size"
    assert rows(path, scene)[:, 4:].max(0).tolist() == [479, 359]


class Opaque(Yolo):
    """Nothing in it says what `a` and `b` are."""

    def forward(self, image, a, b):
        return super().forward(image, a + 0.5, b)


def test_a_config_can_name_roles(scene, tmp_path):
    specs = {"image": [None, 3, 64, 96], "a": [None, 2], "b": [None, 2]}
    save_network(Opaque, specs, tmp_path, "json")
    with pytest.raises(deploy.ModelError, match=r"input 'a'.*`inputs`"):
        deploy.load(export(tmp_path))
    with pytest.raises(deploy.ConfigError, match="names the input 'c'"):
        export(tmp_path, inputs={"c": "scale"})
    path = export(tmp_path, inputs={"a": "resized_size", "b": "scale"})
    np.testing.assert_allclose(rows(path, scene)[:, 4:].max(0), [480, 360], atol=2)


class TwoLists(Yolo):
    def __init__(self):
        super().__init__(has_nms=False)

    def forward(self, image, im_shape, scale_factor):
        boxes, scores = super().forward(image, im_shape, scale_factor)
        return paddle.concat([multiclass_nms(boxes, scores * gain)[0] for gain in (1, 0.5)])


def test_two_nms_operators_run_as_the_file_has_them(scene, tmp_path):
    path = export(detector_folder(TwoLists, tmp_path))
    inputs, _ = graph_inputs(decode(scene), card_of(path))
    assert_same_rows(rows(path, scene), run_onnxruntime(path, inputs)[0])


@pytest.mark.parametrize(
    ("labels", "warns"), [("a b c", False), ("a b c background", False), ("a b c d e", True)]
)
@pytest.mark.parametrize("build", [ssd_folder, lambda folder: detector_folder(Yolo, folder)])
def test_a_configs_surplus_labels_are_left_over(build, labels, warns, tmp_path, caplog):
    assert card_of(export(build(tmp_path), labels=labels.split())).labels == ["a", "b", "c"]
    assert ("5 labels, but the model has 3" in caplog.text) == warns


def test_a_background_that_is_last_may_be_in_labels(tmp_path):
    path = deploy.export(ssd_folder(tmp_path), tmp_path / "a.onnx", labels=["a", "b", "c", "无"])
    assert card_of(path).labels == ["a", "b", "c"]


@pytest.mark.parametrize("name", ["trained_yolov3_coco", "v2_faster_rcnn_fpn", "v3_ppliteseg"])
def test_our_own_file_takes_new_labels(name, exported, tmp_path):
    before = card_of(exported(name))
    labels = [f"new {number}" for number in range(before.readout.classes)]
    path = deploy.export(exported(name), tmp_path / "again.onnx", labels=labels)
    assert card_of(path) == before.model_copy(update={"labels": labels})
    assert onnx.load(path).graph == onnx.load(exported(name)).graph


def test_our_own_file_takes_a_new_config(scene, tmp_path):
    folder = detector_folder(Yolo, tmp_path / "yolo")
    first = deploy.export(folder, tmp_path / "first.onnx")
    direct = export(folder, fit="pad", colour="BGR")
    again = deploy.export(first, tmp_path / "again.onnx", config=folder / "own.yml")
    assert np.array_equal(rows(again, scene), rows(direct, scene))
    assert card_of(again).labels == list(Yolo.labels)
