"""A file whose config is not its folder's: export says so, and verify judges it."""

import json
import shutil

import pytest
import yaml

import deploy
from deploy import card
from deploy.converter.configs import canvas, read_config
from deploy.converter.overrides import in_pre_processing
from deploy.evaluation.verify import verify
from tests.paddle_programs import Yolo, card_of, detector_folder

SAME = {"task": "detection", "size": [64, 96], "mean": 0.5, "std": 0.25}


@pytest.fixture(scope="module")
def yolo(tmp_path_factory):
    return detector_folder(Yolo, tmp_path_factory.mktemp("yolo"), "json")


def export(yolo, folder, **changes):
    steps = card_of(deploy.export(yolo, folder / "a.onnx")).preprocess
    config = SAME | {"interpolation": steps.interpolation} | changes
    (folder / "own.yml").write_text(yaml.safe_dump(config))
    return deploy.export(yolo, folder / "a.onnx", config=folder / "own.yml")


def test_a_preset_with_other_statistics_fails(shared_model, tmp_path, caplog, untuned):
    folder = shared_model("trained_yolov3_coco")
    path = deploy.export(folder, tmp_path / "a.onnx", 320, config="yolov3_coco")
    result = verify(path, folder)
    assert not result.passed and "other pre-processing" in result.lines[-1]
    for text in (caplog.text, "\n".join(result.lines)):
        assert "mean in grey levels: [123.675, 116.28, 103.53], where the config has [0, 0" in text
        assert "class 3 is 'motorcycle' for 'motorbike'" in text


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"colour": "BGR"}, "colour: BGR, where the config has RGB"),
        ({"std": 0.5}, "std in grey levels: [127.5, 127.5, 127.5]"),
        ({"interpolation": "nearest"}, "interpolation: nearest"),
        ({"fit": "letterbox"}, "resized to 64×85 and centred"),
        ({"fit": "crop"}, "resized to 96×128 and cropped"),
        ({"size": [32, 32]}, "size: 32×32, where the config has 64×96"),
    ],
)
def test_export_says_what_is_overridden(changes, words, yolo, tmp_path, caplog):
    export(yolo, tmp_path, **changes)
    assert "--config overrides" in caplog.text and words in caplog.text


def test_the_same_steps_in_other_words_override_nothing(yolo, tmp_path, caplog):
    path = export(yolo, tmp_path, scale=1, mean=127.5, std=63.75)
    assert "overrides" not in caplog.text and card_of(path).labels == list(Yolo.labels)


def test_a_lost_threshold_is_told(yolo, tmp_path, caplog):
    config = (folder := shutil.copytree(yolo, tmp_path / "model")) / "infer_cfg.yml"
    more = {"Global": {"model_name": "YOLOv3-MobileNetV3"}, "draw_threshold": 0.3}
    config.write_text(yaml.safe_dump(yaml.safe_load(config.read_text()) | more))
    export(folder, tmp_path)
    assert "threshold: the default, where the config has 0.3" in caplog.text


def test_swapped_labels_are_listed(yolo, tmp_path):
    a, b, c = Yolo.labels
    result = verify(deploy.export(yolo, tmp_path / "a.onnx", labels=[b, a, c]), yolo)
    assert result.passed
    assert f"  labels: class 0 is {b!r} for {a!r}; class 1 is {a!r} for {b!r}" in result.lines


@pytest.mark.parametrize("options", [{"size": (96, 32)}, {"single_input": True}])
def test_the_folders_own_config_passes(options, yolo, tmp_path):
    result = verify(deploy.export(yolo, tmp_path / "a.onnx", **options), yolo)
    assert result.passed and "The pre-processing is that of infer_cfg.yml." in result.lines
    assert not any("departs" in line for line in result.lines)


def test_a_version_1_card_that_fills_its_canvas_only_has_another_size(tmp_path):
    (tmp_path / "rcnn.yml").write_text(
        "Preprocess: [{type: Resize, target_size: [800, 1333]}, {type: PadStride, stride: 32}]"
    )
    recipe = read_config(tmp_path / "rcnn.yml")
    steps = {"size": [768, 1344], "fit": "pad", "resize_by_factors": True}
    old = card.parse(json.dumps({"version": 1, "preprocess": steps}), "a file")
    assert canvas.preprocess(recipe, (768, 1344)).long_side and not in_pre_processing(old, recipe)
    steps["pad_value"] = [114] * 3
    (other,) = in_pre_processing(card.Card(preprocess=steps), recipe)
    assert other.startswith("padding")
