"""Configs as users have them, from the file to the result."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from paddle import nn
from typer.testing import CliRunner

import deploy
from deploy.backend.runtime.inputs import graph_inputs
from deploy.cli.app import app
from tests.paddle_programs import card_of, save_network
from tests.tiny_models import colour_classifier, colour_segmenter, flat

CASES = Path(__file__).parents[1] / "data/cases"
TEXT_DETECTOR = """
Global: {model_name: PP-OCRv5_mobile_det}
PreProcess:
  transform_ops:
  - DecodeImage: {img_mode: BGR, channel_first: false}
  - DetLabelEncode: null
  - MultiLabelEncode: null
  - DetResizeForTest: {resize_long: 960}
  - NormalizeImage: {scale: 1./255., mean: [0.5, 0.5, 0.5], std: [0.5, 0.5, 0.5], order: hwc}
  - ToCHWImage: null
  - KeepKeys: {keep_keys: [image, shape]}
PostProcess: {name: DBPostProcess, thresh: 0.3, box_thresh: 0.6}
"""


class Function(nn.Layer):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


@pytest.fixture
def export(tmp_path):
    """A network of any size, with this config beside it."""

    def run(function, config, /, **options):
        folder, text = (
            tmp_path / "model",
            config if "\n" in config else (CASES / config).read_text(),
        )
        save_network(lambda: Function(function), {"x": [None, 3, None, None]}, folder, "json")
        (folder / "inference.yml").write_text(text)
        return deploy.export(folder, tmp_path / "model.onnx", **options)

    return run


def strongest_colour(x):
    return nn.functional.relu(x)


def mean_colour(x):
    return x.mean([2, 3])


@pytest.mark.parametrize(
    ("name", "picture", "resized", "canvas", "words"),
    [
        ("seg_padding_only.yaml", (240, 320), (240, 320), (512, 512), "A larger --size"),
        ("seg_keep_ratio_divisor.yaml", (480, 640), (512, 704), (512, 704), ""),
        ("paddlex3_seg_resize.yml", (480, 640), (384, 512), (384, 512), ""),
    ],
)
def test_a_segmenters_picture_has_its_toolkits_size(
    name, picture, resized, canvas, words, export, caplog
):
    path, pixels = export(strongest_colour, name), flat(0, 255, 0, picture)
    assert words in caplog.text and bool(caplog.text) == bool(words)
    inputs, placement = graph_inputs(pixels, card_of(path))
    assert (placement.resized, placement.canvas) == (resized, canvas)
    assert np.count_nonzero(inputs["x"][0, 1] > 0.9) == np.prod(resized)

    pixels[:, picture[1] // 2 :] = 255, 0, 0
    mask = deploy.load(path, precision="f32").predict(pixels).mask
    assert mask.shape == picture and np.mean(mask == np.where(pixels[..., 0], 2, 1)) > 0.995


def test_a_resize_that_changes_nothing_is_no_second_resize(export):
    steps = card_of(export(mean_colour, "paddlex2_classifier_fixed.yml")).preprocess
    assert (steps.fit, steps.short_side, steps.size, steps.earlier) == ("crop", 256, (224, 224), [])


def test_resize_box_is_ignored_as_in_its_toolkit(shared_model, tmp_path):
    config = CASES / "ppdet05_resize_box.yml"
    path = deploy.export(
        shared_model("v1_yolov3_mobilenet"), tmp_path / "a.onnx", 608, config=config
    )
    card = card_of(path)
    assert (card.preprocess.size, card.preprocess.interpolation) == ((608, 608), "cubic")
    assert not card.cannot_predict


@pytest.mark.parametrize(("green", "name"), [(60, "nobody"), (255, "someone")])
def test_a_classifier_decides_by_its_configs_threshold(green, name, export):
    classifier = deploy.load(export(lambda x: mean_colour(x)[:, :2], "pulc_thresh.yaml"))
    picture = flat(0, green, 0)
    assert (classifier.threshold, classifier.predict(picture).names) == (0.9, [name])
    assert classifier.predict(picture, 0).names == ["someone", "nobody"]


def test_a_text_detector_predicts_from_its_own_config(export, tmp_path):
    model = lambda x: nn.functional.sigmoid(-2 * x[:, :1]), TEXT_DETECTOR
    path = export(*model, size=(64, 96))
    page = flat(255, 255, 255, (64, 96))
    page[20:30, 10:50, 0], page[40:50, 10:50, 0] = 0, 160  # blue: sure, and 0.37
    found = deploy.load(path, precision="f32").predict(page)
    assert (found.names, found.xyxy.tolist()) == (["text"], [[5, 15, 54, 34]])

    (config := tmp_path / "mask.yml").write_text("task: segmentation")
    path = export(*model, size=(64, 96), config=config)
    result = deploy.load(path, precision="f32").predict(page)
    assert result.labels == ["background", "text"]
    assert np.array_equal(result.mask, page[..., 0] < 255)


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ("Deploy:\n  transforms: [{type: Swirl}, {type: Normalize}]", "the step Swirl"),
        ("Deploy:\n  transforms: [{type: Normalize, gamma: 2}]", "gamma"),
        ("something: else\n", "not a model config"),
    ],
)
def test_a_config_that_is_not_understood_stops_only_predict(config, cause, export, caplog):
    path = export(strongest_colour, config, size=32)
    assert cause in caplog.text
    with pytest.raises(deploy.ModelError, match=cause):
        deploy.load(path)


def test_grey_goes_to_all_three_channels(tmp_path):
    scores = deploy.load(colour_classifier(tmp_path, colour="GREY")).predict(flat(200, 0, 0))
    np.testing.assert_allclose(scores.confidence, 1 / 3, atol=1e-6)
    path = colour_classifier(tmp_path, colour="GREY", task="embedding", gain=1)
    assert deploy.load(path).predict(flat(200, 0, 0)).vector.tolist() == [60] * 3


def test_a_cropped_segmenter_leaves_the_rest_as_class_0(tmp_path):
    mask = deploy.load(colour_segmenter(tmp_path, fit="crop")).predict(flat(0, 9, 0, (16, 48))).mask
    assert mask[8].tolist() == [0] * 16 + [1] * 16 + [0] * 16


def test_inspect_reads_a_graph_without_its_weights(demo_folder, tmp_path):
    shutil.copy(demo_folder / "model.json", tmp_path)
    run = CliRunner().invoke(app, ["inspect", str(tmp_path)])
    words = " ".join(run.stdout.split())  # where a line breaks depends on the folder's path
    assert run.exit_code == 0 and "yolo_box" in words and "has no weights" in words


@pytest.mark.parametrize("fit", ["pad", "crop"])
def test_a_yolo_finds_the_skiers_feet_with_any_fit(fit, shared, shared_model, tmp_path):
    config = {"task": "detection", "size": [320, 320], "fit": fit}
    (tmp_path / "own.yml").write_text(yaml.safe_dump(config))
    folder, picture = shared_model("trained_yolov3_coco"), shared / "coco/val/000000000785.jpg"
    path = deploy.export(folder, tmp_path / "a.onnx", config=tmp_path / "own.yml")
    found = deploy.Detector(path, precision="f32", tune=False).predict(picture)
    assert found.xyxy[:, 3].max() == pytest.approx(404, abs=1)
    np.testing.assert_allclose(found.xyxy[0], [281, 45, 499, 391], atol=25)  # COCO's own box
