"""Whole networks through `deploy.export`: results, sizes, batches, labels and failures."""

import logging
import shutil
from functools import partial

import numpy as np
import onnx
import paddle
import pytest
from paddle import nn
from paddle.vision import models

import deploy
from deploy.converter.graph import serialise
from tests.paddle_programs import (
    FORMATS,
    Yolo,
    assert_matches_paddle,
    card_of,
    detector_folder,
    layer,
    quantised_detector_folder,
    run_everywhere,
    run_paddle,
    save_network,
    save_program,
    ssd_folder,
)


def feeds(batch=1, size=(64, 96)):
    return {
        "image": np.random.default_rng(0).normal(size=(batch, 3, *size)).astype("float32"),
        "im_shape": np.float32([size] * batch),
        "scale_factor": np.float32([[0.5, 0.25], [1, 2]][:batch]),
    }


def picture(*shape):
    return {"image": feeds(*shape)["image"]}


class UNet(nn.Layer):
    """It takes its sizes from its tensors, as PaddleSeg's networks do."""

    def __init__(self):
        super().__init__()
        self.fine, self.coarse = layer(3, 4), layer(4, 4, 2, nn.Hardswish)
        self.up, self.head = nn.Conv2DTranspose(4, 4, 2, 2), nn.Conv2D(12, 3, 1)

    def forward(self, image):
        fine = self.fine(image)
        coarse = self.coarse(fine)
        context = nn.functional.adaptive_avg_pool2d(coarse, 3)
        context = nn.functional.interpolate(context, paddle.shape(fine)[2:], mode="bilinear")
        return self.head(paddle.concat([fine, self.up(coarse), context], 1))


NETWORKS = {
    "MobileNetV3": (partial(models.mobilenet_v3_small, scale=0.35, num_classes=7), "imagenet"),
    "ShuffleNetV2": (partial(models.shufflenet_v2_x0_25, num_classes=7), "imagenet"),
    "UNet": (UNet, "segmenter"),
}


@pytest.mark.parametrize("graph_format", FORMATS)
@pytest.mark.parametrize("name", NETWORKS)
def test_a_network_at_a_batch_of_two(tmp_path, name, graph_format):
    make, preset = NETWORKS[name]
    size = (64, 96) if name == "ShuffleNetV2" else (None, None)  # it cannot be saved open
    save_network(make, {"image": [None, 3, *size]}, tmp_path, graph_format)
    assert_matches_paddle(tmp_path, picture(2), 1e-4, size=(64, 96), batch=2, config=preset)
    assert card_of(tmp_path / "model.onnx").readout.classes == (3 if name == "UNet" else 7)


@pytest.mark.parametrize("graph_format", FORMATS)
def test_ssd(tmp_path, graph_format):
    folder = ssd_folder(tmp_path, graph_format)
    _, counts = assert_matches_paddle(folder, feeds(2), batch=2)
    card = card_of(folder / "model.onnx")
    assert counts.min() > 0
    assert (card.labels, card.readout.boxes_in) == (list(Yolo.labels), "picture")
    assert [stage.kind for stage in card.stages] == ["device", "host", "nms"]


def test_a_quantised_detector_keeps_its_scales_and_its_detections(tmp_path):
    folder = quantised_detector_folder(tmp_path)
    path = deploy.export(folder, tmp_path / "model.onnx")
    assert [node.op_type for node in onnx.load(path).graph.node].count("QuantizeLinear") >= 5
    expected, _ = run_paddle(folder, feeds())
    for _, (rows, _) in run_everywhere(path, feeds()):
        gaps = np.abs(expected[:, None] - rows)
        # A value that rounds the other way moves a box, and can swap the last rows.
        has_partner = (gaps <= [0, 0.002, 0.5, 0.5, 0.5, 0.5]).all(2).any(1)
        assert has_partner.mean() >= 0.9


@pytest.fixture(scope="module")
def yolo(tmp_path_factory):
    return detector_folder(Yolo, tmp_path_factory.mktemp("yolo"), "json")


def test_size_and_batch_override_the_declared_ones(yolo):
    assert_matches_paddle(yolo, feeds(2, (96, 32)), size=(96, 32), batch=2)
    card = card_of(yolo / "model.onnx")
    assert (card.batch, card.preprocess.size, len(card.stages[-1].heads)) == (2, (96, 32), 2)


def test_a_detector_without_nms_gets_it_on_the_host(tmp_path):
    folder = detector_folder(partial(Yolo, has_nms=False), tmp_path)
    assert_matches_paddle(folder, feeds())
    card = card_of(folder / "model.onnx")
    assert (card.cannot_predict, card.stages[-1].kind, card.readout.classes) == (None, "nms", 3)


class Fixed(nn.Layer):
    """A convolution, and an ending in which tracing turns sizes into constants."""

    def __init__(self, ending):
        super().__init__()
        self.body, self.ending = layer(3, 4, 2), ending

    def forward(self, image):
        return self.ending(self.body(image))


BAKED = {
    "reshape": lambda x: x.reshape([1, 4 * 32 * 48]),
    "reshape with an open batch": lambda x: x.reshape([-1, 4 * 32 * 48]),
    "reshape of the same area": lambda x: x.reshape([0, 2, 2, 32, 48]).sum(1),
    "grid": lambda x: x + paddle.ones([32, 48]),
    "resize": lambda x: nn.functional.interpolate(x, [32, 48]) + x,
}


@pytest.mark.parametrize("size", [(128, 192), (96, 64)])
@pytest.mark.parametrize("name", BAKED)
def test_a_size_that_the_network_has_built_in_is_refused(tmp_path, name, size):
    save_network(partial(Fixed, BAKED[name]), {"image": [None, 3, 64, 96]}, tmp_path, "json")
    with pytest.raises(deploy.ModelError, match="saved for 64×96"):
        deploy.export(tmp_path, tmp_path / "model.onnx", size, config="embedding")


def test_a_batch_that_the_network_has_built_in_is_refused(tmp_path):
    save_network(
        partial(Fixed, lambda x: x.reshape([1, -1])), {"image": [1, 3, 8, 8]}, tmp_path, "json"
    )
    with pytest.raises(deploy.ModelError, match="--batch"):
        deploy.export(tmp_path, tmp_path / "model.onnx", batch=2, config="embedding")


def test_without_a_config(tmp_path):
    save_network(UNet, {"image": [None, 3, None, None]}, tmp_path, "json")
    assert "--config" in card_of(deploy.export(tmp_path, tmp_path / "model.onnx")).cannot_predict


def test_a_refusal_names_missing_operators_and_steps_together(tmp_path):
    save_program(lambda b: [b.normal(1, 3, 8, 8).lgamma().digamma()], tmp_path, "json")
    (tmp_path / "infer_cfg.yml").write_text("arch: YOLO\nPreprocess: [{type: Mosaic}]")
    with pytest.raises(deploy.ModelError, match=r"(?s)digamma.*lgamma.*would also stop.*Mosaic"):
        deploy.export(tmp_path, tmp_path / "model.onnx")


def test_a_config_for_another_task_is_refused(yolo, tmp_path):
    with pytest.raises(deploy.ConfigError, match="the config is for classification"):
        deploy.export(yolo, tmp_path / "model.onnx", config="imagenet")


def test_a_label_count_that_differs_from_the_class_count(yolo, tmp_path, caplog):
    with pytest.raises(deploy.ConfigError, match="2 labels, but the model has 3 classes"):
        deploy.export(yolo, tmp_path / "model.onnx", labels=["a", "b"])
    path = deploy.export(yolo, tmp_path / "model.onnx", config="yolov3_coco")
    assert card_of(path).labels == list(Yolo.labels)
    bare = shutil.copytree(yolo, tmp_path / "bare", ignore=shutil.ignore_patterns("*.yml"))
    with caplog.at_level(logging.WARNING):
        path = deploy.export(bare, tmp_path / "model.onnx", config="yolov3_coco")
    assert card_of(path).labels == []
    assert "80 labels, but the model has 3 classes" in caplog.text


def test_network_only_ends_at_the_heads(yolo, tmp_path):
    graph = onnx.load(deploy.export(yolo, tmp_path / "model.onnx", network_only=True)).graph
    assert [x.name for x in graph.input] == ["image"]
    assert {node.op_type for node in graph.node} == {"Conv", "Relu"}


@pytest.mark.parametrize("failure", [OSError(28, "No space left"), deploy.ModelError("invalid")])
def test_a_failed_export_leaves_the_earlier_file_whole(yolo, tmp_path, monkeypatch, failure):
    def fail(path):
        raise failure

    (earlier := tmp_path / "model.onnx").write_bytes(b"earlier")
    monkeypatch.setattr(serialise, "check", fail)
    with pytest.raises(deploy.DeployError):
        deploy.export(yolo, earlier)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {
        "model.onnx": b"earlier"
    }
