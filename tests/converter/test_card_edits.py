"""Thresholds and a model's origin travel in its file."""

import json
from hashlib import sha256

import pytest
from typer.testing import CliRunner

import deploy
from deploy.cli.app import app
from tests.server.serving import service_of
from tests.site.shop import BLUE, GREEN, RED, picture
from tests.tiny_models import colour_classifier, colour_segmenter, flat

# Two people of 0.9 and 0.8, and a cart of 0.6.
SHOP = picture({RED: (60, 120), GREEN: (160, 120), BLUE: (260, 170)})


def run(*arguments):
    done = CliRunner().invoke(app, list(map(str, arguments)))
    assert done.exit_code == 0, done.exception
    return done.stdout


def test_thresholds_are_the_files_default(blocks_onnx, tmp_path):
    path = tmp_path / "m.onnx"
    run("export", blocks_onnx, "-o", path, "--threshold", 0.85, "--threshold", "cart=0.55")
    detector = deploy.Detector(path)
    for threshold, names in [
        (None, "person cart"),
        (0.7, "person person"),
        ({"person": 0.7}, "person person cart"),
        ({"person": 0.85, "*": 0.7}, "person"),
    ]:
        assert detector.predict(SHOP, threshold).names == names.split()
    about = service_of(detector).model()
    assert (about["threshold"], about["thresholds"]) == (0.85, {"cart": 0.55, "*": 0.85})

    for change in ({"labels": ["a", "b"]}, {"config": blocks_onnx.with_name("config.yml")}):
        again = deploy.export(path, tmp_path / "again.onnx", **change)
        assert deploy.load(again).predict(SHOP).class_id.tolist() == [0, 1]


@pytest.mark.parametrize("line", ["threshold: 0.1", "threshold: {green: 0.1, 2: 0.1, '*': 0.2}"])
def test_a_config_of_thresholds_alone_changes_nothing_else(line, tmp_path):
    model = colour_classifier(tmp_path, colour="BGR", mean=[9, 9, 9])
    (config := tmp_path / "thresholds.yml").write_text(line)
    old, new = (
        deploy.load(model),
        deploy.load(deploy.export(model, tmp_path / "m.onnx", config=config)),
    )
    assert new.card.preprocess == old.card.preprocess
    assert new.predict(flat(0, 100, 170)).to_list() == old.predict(flat(0, 100, 170))[:2].to_list()


def test_a_whole_config_takes_a_threshold(tmp_path):
    classifier = deploy.load(colour_classifier(tmp_path, threshold={"green": 0.9}))
    assert classifier.predict(flat(0, 100, 0)).names == ["red", "blue"]


@pytest.mark.parametrize(
    ("make", "threshold", "words"),
    [
        (colour_classifier, {"gren": 0.5}, "nearest is 'green'"),
        (colour_classifier, 50, "from 0 to 1"),
        (colour_segmenter, {"red": 0.5}, "one threshold"),
        (lambda folder: colour_classifier(folder, task="embedding"), 0.5, "no scores"),
    ],
)
def test_a_threshold_that_cannot_apply_is_refused(make, threshold, words, tmp_path):
    with pytest.raises(deploy.ConfigError, match=words):
        deploy.export(make(tmp_path), tmp_path / "m.onnx", threshold=threshold)


def test_a_result_can_be_traced_to_its_source(demo_folder, demo_onnx, tmp_path):
    run("export", demo_folder, "-o", path := tmp_path / "m.onnx", "--model-version", "2026-12 b")
    source = b"".join((demo_folder / f"model.{x}").read_bytes() for x in ("json", "pdiparams"))
    origin = {"name": "model", "version": "2026-12 b", "source_sha256": sha256(source).hexdigest()}
    facts, short = (
        json.loads(run("inspect", path, "--json")),
        sha256(path.read_bytes()).hexdigest()[:12],
    )
    assert (facts["card"]["origin"], facts["model_id"]) == (origin, short)

    again = deploy.load(deploy.export(path, tmp_path / "again.onnx", threshold=0.3), tune=False)
    assert origin.items() <= (about := service_of(again).model()).items()
    assert short != about["model_id"] == again.predict(SHOP).model_id
    with pytest.raises(deploy.ConfigError, match="one line"):
        deploy.export(demo_onnx, path, model_version="a\nb")
