"""`deploy compare`, and the resampling beneath it."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from typer.testing import CliRunner

import deploy
from deploy.cli.app import app
from deploy.evaluation.compare import significance
from deploy.evaluation.compare.significance import FALSE_ALARMS, change_of
from deploy.evaluation.metrics.detection import BoxMetric
from deploy.evaluation.metrics.resampling import AveragePrecision, Matches, Ratios
from deploy.media.pictures.decoding import save
from tests.helpers import drop_checksum
from tests.tiny_models import colour_classifier, colour_segmenter, flat, node, tiny_model

COLOURS = {"red": (200, 0, 0), "green": (0, 200, 0), "blue": (0, 0, 200)}


def compare(*arguments):
    run = CliRunner().invoke(app, ["compare", *map(str, arguments), "--no-tune"])
    if not isinstance(run.exception, SystemExit | None):
        raise run.exception
    return run.exit_code, json.loads(run.stdout) if "--json" in arguments else run.stdout


def with_noisy_weights(source, path, share):
    model, rng = onnx.load(source), np.random.default_rng(0)
    for weights in (x for x in model.graph.initializer if len(x.dims) == 4 and x.dims[0] > 1):
        values = numpy_helper.to_array(weights)
        noisy = values * rng.normal(1, share, values.shape).astype("f")
        weights.CopyFrom(numpy_helper.from_array(noisy, weights.name))
    onnx.save(drop_checksum(model), path)
    return path


def test_a_trained_detector_passes_itself_and_fails_a_damaged_copy(shared, exported, tmp_path):
    model = exported("trained_yolov3_coco")
    labelled = "--images", shared / "coco/val", "--annotations", shared / "coco/val.json", "--json"
    status, same = compare(model, model, *labelled)
    assert (status, same["agreement"], same["metrics"]["AP"]["interval"]) == (0, 1, [0, 0])
    assert same["metrics"]["AP"]["old"] == pytest.approx(0.2283, abs=0.002)

    damaged = with_noisy_weights(model, tmp_path / "damaged.onnx", 0.02)
    status, worse = compare(model, damaged, *labelled, "--report", tmp_path / "report")
    change = worse["metrics"]["AP"]
    assert status == 1 and "beyond chance" in worse["verdict"] and worse["old"] != worse["new"]
    assert -0.04 < change["change"] < -0.025, change["change"]
    assert change["interval"][0] < change["change"] < change["interval"][1] < 0
    assert change["classes"]["person"]["change"] < 0
    assert len(list((tmp_path / "report").glob("difference-*.jpg"))) == 24


def random_boxes(rng, count):
    corners = rng.integers(0, 5, (count, 2)) * 4.0
    return np.hstack([corners, corners + rng.integers(14, 20, (count, 2))])


def test_weighted_ap_is_that_of_the_repeated_pictures(tmp_path):
    """With crowds, tied scores, and more boxes than COCO counts."""
    rng = np.random.default_rng(0)
    labels = [
        [(x, rng.integers(2), rng.random() < 0.2) for x in random_boxes(rng, n)] for n in range(6)
    ]
    found = []
    for count in (5, 0, 9, 250, 9, 30):
        scores, ids = (
            np.sort(rng.random(count).astype("f"))[::-1].copy(),
            rng.integers(2, size=count),
        )
        scores[1:3] = scores[1:2]
        found.append(deploy.Detections(random_boxes(rng, count), scores, ids, ["?"] * count))

    def accuracy(pictures):
        images = [{"id": i, "file_name": f"{i}.png"} for i in range(len(pictures))]
        boxes = [
            {"image_id": i, "category_id": int(kind), "iscrowd": int(is_crowd),
             "bbox": [*box[:2], *(box[2:] - box[:2])]}
            for i, picture in enumerate(pictures) for box, kind, is_crowd in labels[picture]
        ]  # fmt: skip
        for image in images:
            save(tmp_path / image["file_name"], flat(0, 0, 0, (40, 40)))
        categories = [{"id": i, "name": name} for i, name in enumerate("ab")]
        whole = {"images": images, "annotations": boxes, "categories": categories}
        (path := tmp_path / "labels.json").write_text(json.dumps(whole))
        return BoxMetric(tmp_path, path, ["a", "b"]).score([found[i] for i in pictures])

    by_picture = accuracy(range(6)).by_picture["AP"]()
    for weights in ([1] * 6, [0, 1, 0, 1, 1, 1], [1, 0, 1, 0, 0, 1]):
        expected = accuracy(np.repeat(range(6), weights))
        ours = by_picture.figures(np.array([weights], float))
        assert 0 < ours.overall[0] == pytest.approx(expected.overall["AP"], abs=1e-9)
        assert ours.by_class[0] == pytest.approx([x["AP"] for x in expected.by_class.values()])
    twice = by_picture.then(by_picture).figures(np.array([[0.0] * 6 + [2] * 6]))
    assert twice.overall == pytest.approx(by_picture.figures(np.ones((1, 6))).overall)


def answers_of_a_detector(rng, skill):
    picture = np.repeat(range(len(skill)), 4)
    is_right = rng.random(len(picture)) < skill[picture]
    scores = rng.random(len(picture)) + 0.3 * is_right
    matches = Matches(picture, scores, is_right[:, None], np.zeros((len(picture), 1), bool))
    return AveragePrecision(["a"], np.full((len(skill), 1), 4), [matches.ranked()])


def answers_of_a_classifier(rng, skill):
    is_right = rng.random((len(skill), 1)) < skill[:, None] ** 0.05
    return Ratios(["a"], is_right * 1.0, np.ones_like(is_right, float), is_pooled=True)


@pytest.mark.parametrize("answers", [answers_of_a_detector, answers_of_a_classifier])
@pytest.mark.parametrize("pictures", [2, 40])
def test_false_alarms_keep_to_the_stated_rate(answers, pictures, monkeypatch):
    monkeypatch.setattr(significance, "_RESAMPLES", 50)
    rng, chances = np.random.default_rng(0), []
    for _ in range(400):
        skill = rng.random(pictures)
        chances.append(change_of(answers(rng, skill), answers(rng, skill), pictures).p_worse)
    assert np.mean(np.array(chances) <= FALSE_ALARMS) <= FALSE_ALARMS


@pytest.fixture
def sorted_pictures(tmp_path):
    for name, colour in COLOURS.items():
        for number in range(8):
            save(tmp_path / "pictures" / name / f"{number}.png", flat(*colour))
    return "--images", tmp_path / "pictures", "--annotations", tmp_path / "pictures"


def test_classes_are_matched_by_name(sorted_pictures, tmp_path):
    old = colour_classifier(tmp_path / "old")
    turned = colour_classifier(tmp_path / "new", colour="BGR", labels=["Blue", "green", "red"])
    status, text = compare(old, turned, *sorted_pictures)
    assert status == 0 and "24 pictures. Not shown to differ" in text
    assert text.splitlines()[4].split()[:5] == ["all", "classes", "1.0000", "1.0000", "+0.0000"]


def test_a_class_that_is_lacking_counts_as_a_loss(sorted_pictures, tmp_path, caplog):
    old = colour_classifier(tmp_path / "old")
    new = colour_classifier(tmp_path / "new", labels=["red", "green", "<sky>"])
    status, text = compare(old, new, *sorted_pictures, "--report", tmp_path / "report")
    assert status == 1 and text.splitlines()[1].split()[:4] == [
        "blue",
        "1.0000",
        "0.0000",
        "-1.0000",
    ]
    assert "lacks 'blue'" in caplog.text and "adds '<sky>'" in caplog.text
    page = (tmp_path / "report/index.html").read_text()
    assert page.count("<img") == 8 == page.count(str(Path("pictures/blue"))) and "<sky>" not in page
    assert [compare(old, new, *sorted_pictures, "--max-loss", x)[0] for x in (0.3, 0.4)] == [1, 0]


def test_without_labels_it_gives_the_agreement(sorted_pictures, tmp_path):
    old, new = (colour_classifier(tmp_path / x, colour=x) for x in ("RGB", "BGR"))
    status, figures = compare(old, new, *sorted_pictures[:2], "--json")
    assert (status, figures["metrics"], figures["agreement"]) == (0, {}, pytest.approx(1 / 3))
    assert compare(old, new, *sorted_pictures[:2], "--max-loss", 0.5)[0] == 1


def test_segmenters(tmp_path):
    for number in range(9):
        save(tmp_path / f"pictures/{number}.png", np.hstack([flat(*x) for x in COLOURS.values()]))
        mask = np.repeat(np.uint8([0, 1, 2]), 8)[None].repeat(8, 0)
        save(tmp_path / f"masks/{number}.png", mask)
    old = colour_segmenter(tmp_path / "old", size=(8, 24))
    labelled = "--images", tmp_path / "pictures", "--annotations", tmp_path / "masks", "--json"
    for labels, change in ((["blue", "green", "red"], 0), (list(COLOURS), -2 / 3)):
        new = colour_segmenter(tmp_path / "new", size=(8, 24), colour="BGR", labels=labels)
        status, figures = compare(old, new, *labelled)
        assert (status, figures["metrics"]["mIoU"]["change"]) == (change < 0, pytest.approx(change))


def test_float_against_int8(demo_onnx, demo_int8, calibration_pictures):
    status, figures = compare(demo_onnx, demo_int8[0], "--images", calibration_pictures, "--json")
    assert status == 0 and 0.7 < figures["agreement"] < 1


def test_models_that_cannot_be_compared(sorted_pictures, tmp_path):
    classifier, images = colour_classifier(tmp_path / "a"), sorted_pictures[:2]
    short = colour_classifier(tmp_path / "b", task="embedding")
    long = tiny_model(tmp_path / "c", [node("Flatten", ["x"], ["y"])], task="embedding")
    other = colour_classifier(tmp_path / "d", labels=list("xyz"))
    for pair, words in [
        ((classifier, short), "the new one for embedding"),
        ((short, long), "cannot be compared"),
        ((classifier, other), "no class name in common"),
    ]:
        with pytest.raises(deploy.ModelError, match=words):
            compare(*pair, *images)
