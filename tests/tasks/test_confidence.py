"""A segmenter's confidences, its threshold and its regions."""

import json
import pickle

import cv2
import numpy as np
import pytest
from scipy.special import expit, softmax
from typer.testing import CliRunner

import deploy
from deploy.backend.runtime.pool import Pool
from deploy.cli.app import app
from deploy.evaluation.verify import verify
from deploy.media.pictures.decoding import save
from tests.tiny_models import blotches, colour_segmenter, node, open_segmenter, tiny_model

SIZE, GAIN = (24, 32), 0.02
PICTURE = np.random.default_rng(0).integers(0, 256, (*SIZE, 3), np.uint8)
PROBABILITIES = softmax(PICTURE[..., ::-1] * GAIN, 2)
LABELS = ["background", "scratch", "dent"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return colour_segmenter(tmp_path_factory.mktemp("m"), size=SIZE, scale=GAIN, labels=LABELS)


def parts():
    """A faint scratch, a sure one of two squares that touch at a corner, and a dent of a pixel."""
    picture = np.full((*SIZE, 3), (0, 0, 200), np.uint8)
    picture[2:6, 3:9] = 0, 50, 0
    picture[10:13, 10:13] = picture[13:16, 13:16] = 0, 250, 0
    picture[20, 30] = 150, 0, 0
    return picture


def test_confidence_is_computed_only_when_it_is_read(model):
    segmenter, picture = deploy.Segmenter(model), PICTURE.copy()
    result = segmenter.predict(picture)
    picture[:] = 0
    assert segmenter.devices[0].runs == 1 and "confidence" not in vars(result)
    assert np.array_equal(result.mask, PROBABILITIES.argmax(2))
    for each in (pickle.loads(pickle.dumps(result)), result):
        assert each.confidence.dtype == np.float32
        np.testing.assert_allclose(each.confidence, PROBABILITIES.max(2), atol=1e-5)


def test_it_comes_for_every_kind_of_source(model, tmp_path):
    save(path := tmp_path / "a.png", PICTURE)
    segmenter = deploy.Segmenter(model)
    results = [*segmenter.predict([path, path.read_bytes()]), *segmenter.stream([path, PICTURE])]
    for result in results:
        np.testing.assert_allclose(result.confidence, PROBABILITIES.max(2), atol=1e-5)
    result = segmenter.predict(path)
    save(path, parts())
    with pytest.raises(deploy.InputError, match="has changed"):
        _ = result.confidence


@pytest.mark.parametrize("where", ["call", "predictor", "file"])
def test_a_pixel_below_the_threshold_is_class_0(where, model, tmp_path, monkeypatch):
    path = deploy.export(model, tmp_path / "m.onnx", threshold=0.7) if where == "file" else model
    segmenter = deploy.Segmenter(path, threshold=0.7 if where == "predictor" else None)
    result = segmenter.predict(PICTURE, 0.7 if where == "call" else None)
    best = PROBABILITIES.argmax(2)
    assert np.array_equal(segmenter.predict(PICTURE, 0).mask, best)
    assert np.array_equal(result.mask, best * (PROBABILITIES.max(2) >= 0.7))
    assert 0.2 < np.mean(result.mask != best) < 0.5
    monkeypatch.delattr(Pool, "run")  # the one run gave both
    np.testing.assert_allclose(result.confidence, PROBABILITIES.max(2), atol=1e-5)


def test_probabilities_get_no_second_softmax(tmp_path):
    nodes = [node("Softmax", ["x"], ["p"], axis=1), node("Resize", ["p", "", "twice"], ["y"])]
    weights = {"twice": np.float32([1, 1, 2, 2])}
    path = tiny_model(tmp_path, nodes, weights, SIZE, task="segmentation", scale=GAIN)
    confidence = deploy.load(path).predict(PICTURE).confidence
    np.testing.assert_allclose(confidence, PROBABILITIES.max(2), atol=1e-5)


def test_one_channel_gives_the_probability_of_each_pixels_class(tmp_path):
    weights = {"w": np.float32([GAIN, -GAIN, 0]).reshape(1, 3, 1, 1)}
    path = tiny_model(
        tmp_path, [node("Conv", ["x", "w"], ["y"])], weights, SIZE, task="segmentation"
    )
    result = deploy.load(path).predict(PICTURE, 0.3)
    marked = expit(GAIN * (PICTURE[..., 2] - PICTURE[..., 1].astype(float)))
    np.testing.assert_allclose(
        result.confidence, np.where(marked > 0.3, marked, 1 - marked), atol=1e-5
    )


def test_finished_labels_have_no_confidence_and_take_no_threshold(tmp_path):
    nodes = [
        node("ReduceMax", ["x"], ["m"], axes=[1], keepdims=0),
        node("Cast", ["m"], ["y"], to=6),
    ]
    path = tiny_model(tmp_path, nodes, size=SIZE, task="segmentation")
    result = deploy.load(path).predict(parts())
    assert result.confidence is None and result.regions().confidence.tolist() == [1] * 4
    with pytest.raises(deploy.ConfigError, match="finished labels"):
        deploy.load(path, threshold=0.5)
    with pytest.raises(deploy.ConfigError, match="no scores"):
        deploy.export(path, tmp_path / "again.onnx", threshold=0.5)


def test_tiles_give_the_whole_pictures_confidence(tmp_path):
    path, picture = open_segmenter(tmp_path), blotches(64, 1400)
    whole, tiled = (deploy.load(path, tile=x).predict(picture) for x in (False, True))
    assert np.mean(np.abs(whole.confidence - tiled.confidence) < 1e-3) > 0.99
    assert whole.confidence.std() > 0.05


def test_a_trained_segmenter_is_as_sure_as_paddle(shared, shared_model, tmp_path):
    folder, photo = shared_model("trained_humanseg_lite"), shared / "coco/val/000000000785.jpg"
    path = deploy.export(folder, tmp_path / "m.onnx", threshold=0.9)
    plain, sure = (deploy.load(path).predict(photo, x) for x in (0, None))
    assert 0.5 < sure.mask.sum() / plain.mask.sum() < 0.99 and plain.confidence.max() > 0.99
    assert sure.regions(1000).names == [sure.labels[1] if sure.labels else "1"]
    assert verify(path, folder, photo).passed


def test_regions_are_objects(model):
    found = (result := deploy.Segmenter(model).predict(parts())).regions()
    assert found.names == ["scratch", "dent", "scratch"]
    assert found.xyxy.tolist() == [[10, 10, 16, 16], [30, 20, 31, 21], [3, 2, 9, 6]]
    assert found.confidence == pytest.approx([softmax([x * GAIN, 0, 0])[0] for x in (250, 150, 50)])
    assert np.array_equal(np.tensordot(found.class_id, found.mask, 1), result.mask)
    assert [x["area"] for x in result.regions(min_area=18).to_list()] == [18, 24]
    assert result.regions(99).mask.shape == (0, *SIZE)
    assert deploy.Mask(np.eye(3, dtype=np.uint8)).regions().xyxy.tolist() == [[0, 0, 3, 3]]


def test_regions_on_the_command_line(model, demo_onnx, tmp_path):
    def predict(*options, model=model, source=tmp_path / "a.png"):
        run = CliRunner().invoke(app, list(map(str, ["predict", model, source, *options])))
        return run.stdout or str(run.exception)

    save(tmp_path / "a.png", parts())
    options = "--regions", "--min-area", 2, "--save-crops", tmp_path / "crops"
    entries = json.loads(predict(*options))["results"]
    assert [cv2.imread(x["crop"]).shape[:2] for x in entries] == [(6, 6), (4, 6)]
    assert len(json.loads(predict("--regions", "--format", "coco"))["annotations"]) == 3
    assert len(predict("--regions", "--classes", "dent", "--format", "csv").splitlines()) == 2
    tracked = json.loads(predict("--regions", "--track", "--threshold", 0.8))["results"]
    assert [x["track"] for x in tracked] == [1, 2]
    assert "needs a segmenter" in predict("--regions", model=demo_onnx)
    assert "is for --regions" in predict("--min-area", 2)
