"""A detector's keypoints go wherever its boxes do."""

import json
import pickle

import numpy as np
import pytest
from typer.testing import CliRunner

import deploy
from deploy.cli.app import app
from deploy.evaluation.verify import verify
from deploy.media.pictures.decoding import save
from tests.foreign.constant import PICTURE, export, found_by, raw, source, ultralytics

JOINTS = np.array([[24, 28, 0.8], [40, 36, 0.9], [30, 20, 0.7], [10, 20, 0.1]])
ON_PICTURE = (JOINTS[:, :2] - [0, 16]) * 2


def model(folder, joints=JOINTS):
    table = raw([32, 32, 20, 10, 0.9, *joints.ravel()])
    return source(folder, {"y": table}, **ultralytics("pose", "a", kpt_shape=[4, 3]))


@pytest.fixture(scope="module")
def poser(tmp_path_factory):
    return export(model(tmp_path_factory.mktemp("poser")))


def run(*arguments):
    done = CliRunner().invoke(app, list(map(str, arguments)))
    assert done.exit_code == 0, (done.output, done.exception)
    return json.loads(done.stdout)


def test_they_are_drawn_tracked_and_serialised(poser):
    found = found_by(poser)
    drawing = found.draw(PICTURE)
    assert [drawing[y, x].any() for x, y in ON_PICTURE[2:].astype(int)] == [True, False]
    tracker = deploy.Tracker()
    tracked = [tracker.update(found, step / 10) for step in range(9)][-1]
    assert len(tracked.tracker_id) == 1
    for other in (tracked, found[[0]], pickle.loads(pickle.dumps(found))):
        assert np.array_equal(other.keypoints, found.keypoints)
    np.testing.assert_allclose(found.to_list()[0]["keypoints"], np.c_[ON_PICTURE, JOINTS[:, 2]])


@pytest.mark.parametrize("form", ["coco", "yolo", "yolo without visibility"])
@pytest.mark.parametrize(("shift", "expected"), [(0, 1), (20, 0)])
def test_they_are_scored_apart_from_the_boxes(form, shift, expected, poser, tmp_path):
    save(tmp_path / "images/a.png", PICTURE)
    points = np.c_[ON_PICTURE + shift, [2, 1, 2, 0]] * [[1], [1], [1], [0]]
    if form == "coco":
        person = {"image_id": 1, "category_id": 1, "bbox": [44, 22, 40, 20]}
        (labels := tmp_path / "a.json").write_text(json.dumps({
            "images": [{"id": 1, "file_name": "a.png"}], "categories": [{"id": 1, "name": "a"}],
            "annotations": [person | {"keypoints": points.ravel().tolist()}],
        }))  # fmt: skip
    else:
        shares = (points / [128, 64, 1])[:, : 3 if form == "yolo" else 2]
        (labels := tmp_path / "labels").mkdir()
        line = [0, 0.5, 0.5, 40 / 128, 20 / 64, *shares.ravel()]
        (labels / "a.txt").write_text(" ".join(map(str, line)))
    figures = run("eval", poser, "--images", tmp_path / "images", "--annotations", labels, "--json")
    assert (figures["AP"], figures["keypoint_AP"]) == pytest.approx((1, expected))


def test_verify_sees_a_joint_that_the_fast_path_moves(poser, monkeypatch):
    predict = deploy.Detector.predict

    def faulty(*arguments):
        (found := predict(*arguments)).keypoints[0, 0, 0] += 1
        return found

    assert verify(poser, poser.with_name("theirs.onnx")).passed
    monkeypatch.setattr(deploy.Detector, "predict", faulty)
    result = verify(poser, poser.with_name("theirs.onnx"))
    assert not result.passed and "3 of 4 joints matched" in result.lines[1]


def test_verify_tells_another_source(poser, tmp_path):
    result = verify(poser, model(tmp_path, JOINTS + np.array([1, 0, 0])))
    assert not result.passed and "MISMATCH with ONNX Runtime" in result.lines[-1]
    assert "Paddle" not in "".join(result.lines)
