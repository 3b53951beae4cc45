"""Detectors from elsewhere give the boxes of the Paddle model that they are derived from."""

import re

import cv2
import numpy as np
import pytest
import yaml

import deploy
from deploy.backend.model_file import ModelFile
from tests.foreign.derive import SIDE, Ending
from tests.helpers import assert_same_rows, rows_of

LABELS = [f"thing {i}" for i in range(80)]
ANCHORS = [[12, 18, 37, 49, 52, 132], [[115, 73], [119, 199], [242, 238]]]
# By the words that export must say.
LAYOUTS = {
    "yolov5: .*80 classes, centre and size in pixels": lambda e: [
        e.join(e.centres, e.objectness, e.classes)
    ],
    "yolov5_fractions": lambda e: [e.join(e.shares(e.centres), e.objectness, e.classes)],
    "yolov8: .*centre and size": lambda e: [e.turned(e.join(e.centres, e.scores))],
    "yolov8: .*corners": lambda e: [e.join(e.corners, e.scores)],
    "boxes_scores: .*80 classes, corners in pixels": lambda e: [e.corners, e.scores],
    "boxes_scores_fractions: .*a background first": lambda e: [
        e.with_background(),
        e.shares(e.corners),
    ],
    "boxes_scores: ": lambda e: [e.corners, e.turned(e.scores)],
    " rows: ": lambda e: [e.finished(e.corners)],
    " rows_fractions": lambda e: [e.finished(e.shares(e.corners))],
    "paddle_rows: ": lambda e: [e.finished(e.corners, is_box_first=False)],
}
yolov5, _, yolov8, *_ = LAYOUTS.values()


def heads(ending):
    return [head.tensor for head in ending.heads]


@pytest.fixture(scope="module")
def original(exported):
    return deploy.Detector(exported("trained_yolov3_coco"), "CPU", 0.2, "f32", tune=False)


@pytest.fixture(scope="module")
def photo(shared):
    return cv2.imread(str(shared / "coco/val/000000000139.jpg"))


@pytest.fixture(scope="module")
def expected(original, photo):
    return original.predict(photo)


@pytest.fixture
def foreign(exported, tmp_path):
    """Export a layout with a config of one's own, or with a preset."""

    def export(layout, preset=None, keep_opset=False, metadata=(), **config):
        ending = Ending(exported("trained_yolov3_coco"))
        path = ending.save(tmp_path / "theirs.onnx", layout(ending), **dict(metadata))
        (tmp_path / "own.yml").write_text(yaml.safe_dump({"labels": LABELS} | config))
        config = preset or tmp_path / "own.yml"
        return deploy.export(path, tmp_path / "ours.onnx", config=config, keep_opset=keep_opset)

    return export


def found_by(path, picture):
    return deploy.Detector(path, "CPU", 0.2, "f32", tune=False).predict(picture)


def assert_same(found, expected):
    assert len(expected) >= 5
    assert_same_rows(rows_of(found), rows_of(expected), corner=1.001)  # Paddle clips a pixel early


@pytest.mark.parametrize("words", LAYOUTS)
def test_a_layout_is_recognised_and_named(words, foreign, expected, photo, caplog):
    path = foreign(LAYOUTS[words])
    assert re.search(words, caplog.text), caplog.text
    assert_same(found := found_by(path, photo), expected)
    assert found.names == [LABELS[i] for i in found.class_id]


@pytest.mark.parametrize("words", [" rows: ", "yolov8: .*centre and size"])
def test_a_file_that_keeps_its_nodes(words, foreign, expected, photo):
    path = foreign(LAYOUTS[words], keep_opset=True)
    assert_same(found_by(path, photo), expected)


def test_raw_heads_are_decoded_by_their_anchors(foreign, expected, photo):
    assert_same(found_by(foreign(heads, anchors=ANCHORS), photo), expected)


@pytest.mark.parametrize(
    ("layout", "config"),
    [(yolov5, {"preset": "yolov5"}), (heads, {"anchors": ANCHORS, "fit": "letterbox"})],
)
def test_a_letterbox_centres_the_picture_on_grey(layout, config, foreign, original, photo):
    small = cv2.resize(photo, (SIDE, 213))
    boxed = cv2.copyMakeBorder(small, 53, 54, 0, 0, cv2.BORDER_CONSTANT, value=[114] * 3)
    expected = original.predict(boxed)
    expected.xyxy = ((expected.xyxy - [0, 53, 0, 53]) * 2).clip(0, [640, 426] * 2)
    found = found_by(foreign(layout, **config), photo)
    assert len(expected) >= 5
    assert_same_rows(rows_of(found), rows_of(expected), corner=2.001)


def test_names_in_the_file_replace_a_presets(foreign):
    path = foreign(yolov8, "yolov8", metadata={"names": repr(dict(enumerate(LABELS)))})
    assert deploy.load(path, tune=False).labels == LABELS


@pytest.mark.parametrize(
    ("layout", "config", "cause"),
    [
        (heads, {"task": "detection"}, "no layout that is known"),
        (yolov5, {"labels": ["a", "b"]}, "do not fit 2 labels"),
        (lambda e: [e.join(e.offsets, e.objectness, e.classes)], {}, "not decoded"),
        (lambda e: [e.join(e.Mul(e.Exp(e.offsets), 3.0), e.scores)], {}, "one corner"),
        (lambda e: [e.corners, e.Log(e.scores)], {}, "not all from 0 to 1"),
    ],
)
def test_an_unclear_layout_asks_for_outputs(layout, config, cause, foreign, photo):
    path = foreign(layout, **config)
    with pytest.raises(deploy.ModelError, match=f"{cause}.*`outputs`") as refusal:
        deploy.load(path)
    assert "PaddleDetection" not in str(refusal.value)
    assert deploy.Network(path, tune=False).predict(photo).tensors


def test_a_stated_layout_is_obeyed_or_refused(foreign):
    for name, classes in (("yolov5", 80), ("yolov8", 81)):
        assert ModelFile(foreign(yolov5, labels=[], outputs=name)).card.readout.classes == classes
    with pytest.raises(deploy.ConfigError, match="`outputs: rows`, which does not fit"):
        foreign(yolov5, outputs="rows")
    with pytest.raises(deploy.ConfigError, match="one list for each head"):
        foreign(heads, anchors=ANCHORS[:1])


def test_nms_threshold_is_obeyed(foreign, photo):
    loose, strict = (len(found_by(foreign(yolov8, nms_threshold=x), photo)) for x in (0.9, 0.1))
    assert loose > strict


@pytest.mark.parametrize("name", ["best.pt", "model.pth", "frozen.pb", "model.tflite"])
def test_another_frameworks_file_is_told_to_export_onnx(name, tmp_path):
    (path := tmp_path / name).write_bytes(np.random.default_rng(0).bytes(64))
    for attempt in (deploy.load, deploy.Detector, lambda x: deploy.export(x, tmp_path / "a.onnx")):
        with pytest.raises(deploy.ModelError, match="ONNX") as refusal:
            attempt(path)
        assert "PaddleDetection" not in str(refusal.value)
