"""The two promises: released names and flags stay, and released files open.

Add to the tables here; never take from them.
"""

import dataclasses
import inspect
from pathlib import Path

import numpy as np
import pytest
import typer

import deploy
from deploy.cli.app import app

DATA = Path(__file__).parent / "data"
OPENING = ["path", "device", "threshold", "precision"]
RUNNING = "--device --precision --threads --tune --no-tune"

SIGNATURES = {
    "export": [
        "model",
        "output",
        "size",
        "batch",
        "config",
        "labels",
        "keep_opset",
        "network_only",
    ],
    "load": ["model", "device", "threshold", "precision", "tile", "top_k"],
    "Detector": [*OPENING, "tile"],
    "Classifier": [*OPENING, "top_k"],
    "Segmenter": [*OPENING, "hint", "threads", "tune", "bits"],
    "Embedder": [*OPENING, "hint", "threads", "tune", "bits"],
}
FIELDS = {
    "Detections": ["xyxy", "confidence", "class_id", "names"],
    "Classes": ["class_id", "confidence", "names"],
    "Mask": ["mask", "labels"],
    "Embedding": ["vector"],
}
FLAGS = {
    "demo": "--save --device",
    "export": "-o --output --size --batch --config --labels --keep-opset --network-only",
    "predict": f"{RUNNING} --threshold --hint --tile --top-k --save --shards --ray --bits"
    " --reduced-decode",
    "verify": "--against --images --limit --bits --device --precision",
    "inspect": "--json --graphs --device --precision",
    "eval": f"{RUNNING} --images --annotations --json --bits --reduced-decode",
    "quantize": "--images -o --output --annotations --max-loss --bits",
    "benchmark": f"{RUNNING} --threshold --hint --image --seconds --json --bits",
    "devices": "--json",
    "serve": f"{RUNNING} --threshold --hint --host --port --source --bits --reduced-decode",
}


@pytest.mark.parametrize("name", SIGNATURES)
def test_arguments(name):
    assert (
        list(inspect.signature(getattr(deploy, name)).parameters)[: len(SIGNATURES[name])]
        == SIGNATURES[name]
    )


def test_defaults_and_attributes(demo_onnx):
    defaults = inspect.signature(deploy.Detector).parameters
    assert [defaults[name].default for name in OPENING[1:]] == ["AUTO", 0.5, None]
    detector = deploy.Detector(demo_onnx, hint="latency", threads=1, tune=False)
    names = "task labels threshold device device_reason precision tuning in_flight predict stream"
    names += " devices reduced_decode"
    assert set(names.split()) <= set(dir(detector))


@pytest.mark.parametrize("name", FIELDS)
def test_results(name):
    kind = getattr(deploy, name)
    assert [field.name for field in dataclasses.fields(kind)][: len(FIELDS[name])] == FIELDS[name]
    assert {"to_list", "to_json", "draw"} <= set(dir(kind))
    assert hasattr(kind, "only") or name not in ("Detections", "Classes")


def test_errors():
    kinds = (deploy.ConfigError, deploy.DeviceError, deploy.InputError, deploy.ModelError)
    assert all(issubclass(kind, deploy.DeployError) for kind in kinds)


@pytest.mark.parametrize("name", FLAGS)
def test_flags(name):
    parameters = typer.main.get_command(app).commands[name].params
    assert set(FLAGS[name].split()) <= {
        flag for p in parameters for flag in p.opts + p.secondary_opts
    }


def blocks():
    """Grey, with a red block at the left and a green one at the right."""
    picture = np.full((64, 128, 3), 40, np.uint8)
    picture[:32, :32], picture[32:, 64:] = (0, 0, 255), (0, 255, 0)
    return picture


def test_a_version_1_detector_opens():
    found = deploy.load(DATA / "card_1_detector.onnx", precision="f32").predict(blocks())
    assert found.names == ["red"]
    np.testing.assert_allclose(found.xyxy, [[0, 0, 32, 32]], atol=0.01)


def test_a_version_1_segmenter_opens():
    mask = deploy.load(DATA / "card_1_segmenter.onnx", precision="f32").predict(blocks()).mask
    assert (mask.shape, mask[8, 8], mask[56, 100]) == ((64, 128), 0, 1)


def test_a_version_1_ir_opens():
    assert deploy.load(DATA / "card_1_classifier.xml").predict(blocks()).names == [
        "green",
        "red",
        "blue",
    ]


def test_a_version_1_yolo_is_known_to_span_its_canvas():
    assert deploy.load(DATA / "card_1_detector.onnx").card.readout.spans_canvas


def test_a_version_2_segmenter_opens():
    segmenter = deploy.load(DATA / "card_2_segmenter.onnx", precision="f32")
    mask = segmenter.predict(blocks()).mask
    assert (mask.shape, mask[8, 8], mask[56, 100]) == ((64, 128), 0, 1)
    assert [step.long_side for step in segmenter.card.preprocess.earlier] == [32]
