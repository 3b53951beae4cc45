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
from deploy.site import schema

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
        "single_input",
    ],
    "load": ["model", "device", "threshold", "precision", "tile", "top_k"],
    "Detector": [*OPENING, "tile"],
    "Classifier": [*OPENING, "top_k"],
    "Segmenter": [*OPENING, "hint", "threads", "tune", "bits"],
    "Embedder": [*OPENING, "hint", "threads", "tune", "bits"],
    "Network": [*OPENING, "hint", "threads", "tune", "bits", "reduced_decode", "classes"],
    "PoseEstimator": [*OPENING, "dark"],
    "Chain": ["detector", "second"],
    "Tracker": ["threshold", "patience"],
    "Line": ["name", "points"],
    "Zone": ["name", "points"],
    "Scene": ["places", "tracker", "anchor"],
    "Motion": ["look_again"],
}
FIELDS = {
    "Detections": ["xyxy", "confidence", "class_id", "names"],
    "Classes": ["class_id", "confidence", "names"],
    "Mask": ["mask", "labels"],
    "Embedding": ["vector"],
    "Keypoints": ["xy", "confidence", "class_id", "names"],
    "Outputs": ["tensors"],
}
MEMBERS = {
    "Detections": "mask crops frame",
    "Chain": "predict stream",
    "Tracker": "update",
    "Scene": "update end draw",
    "Motion": "is_due",
}
ROUTES = [
    *(f"GET /{path}" for path in ("", "live", "model", "metrics", "healthz", "openapi.json", "v2")),
    *(f"GET /v2/{path}" for path in ("health/live", "health/ready", "models/demo")),
    "GET /v2/models/demo/versions/1/ready",
    "HEAD /healthz",
    "POST /predict",
    "POST /v2/models/demo/infer",
    "POST /v1/vision/detection",
]
SITE_KEYS = {
    "Site": "model then device precision classes threshold look_again patience cameras snapshots"
    " mqtt webhook spool record",
    "CameraSection": "source lines zones anchor classes threshold",
    "SnapshotsSection": "folder keep max_size events",
    "MqttSection": "url topic ca_file discovery",
    "RecordSection": "file max_size",
    "WebhookSection": "url headers",
    "SpoolSection": "file max_events",
}
FLAGS = {
    "demo": "--save --device",
    "export": "-o --output --size --batch --config --labels --keep-opset --network-only"
    " --single-input",
    "predict": f"{RUNNING} --threshold --hint --tile --top-k --save --shards --ray --bits"
    " --reduced-decode --classes --track --then --save-crops --segment --resume --format",
    "verify": "--against --images --limit --bits --device --precision",
    "inspect": "--json --graphs --device --precision",
    "eval": f"{RUNNING} --images --annotations --json --bits --reduced-decode --report --threshold",
    "quantize": "--images -o --output --annotations --max-loss --bits --judge-images",
    "benchmark": f"{RUNNING} --threshold --hint --image --seconds --json --bits",
    "devices": "--json",
    "serve": f"{RUNNING} --threshold --hint --host --port --source --bits --reduced-decode"
    " --classes --watch --token --no-token --queue --max-megabytes --max-megapixels",
    "run": f"{RUNNING} --check --save --host --port --token --no-token --resend --stay",
    "counts": "--by --since --format --recordings",
}


@pytest.mark.parametrize("name", SIGNATURES)
def test_arguments(name):
    assert (
        list(inspect.signature(getattr(deploy, name)).parameters)[: len(SIGNATURES[name])]
        == SIGNATURES[name]
    )


def test_defaults_and_attributes(demo_onnx):
    defaults = inspect.signature(deploy.Detector).parameters
    assert [defaults[name].default for name in OPENING[1:]] == ["AUTO", None, None]
    detector = deploy.Detector(demo_onnx, hint="latency", threads=1, tune=False)
    names = "task labels threshold device device_reason precision tuning in_flight predict stream"
    names += " devices reduced_decode"
    assert set(names.split()) <= set(dir(detector))


@pytest.mark.parametrize("name", FIELDS)
def test_results(name):
    kind = getattr(deploy, name)
    fields = [field.name for field in dataclasses.fields(kind) if not field.kw_only]
    assert fields[: len(FIELDS[name])] == FIELDS[name]
    assert {"to_list", "to_json", "draw"} <= set(dir(kind))
    assert hasattr(kind, "only") or name not in ("Detections", "Classes")


@pytest.mark.parametrize("name", MEMBERS)
def test_members(name):
    assert set(MEMBERS[name].split()) <= set(dir(getattr(deploy, name)))


@pytest.mark.parametrize("name", SITE_KEYS)
def test_site_keys(name):
    assert set(SITE_KEYS[name].split()) <= getattr(schema, name).model_fields.keys()


def test_routes(demo_onnx):
    testing = pytest.importorskip("fastapi.testclient")
    from deploy.server.http.app import create_app
    from tests.server.serving import service_of

    service = service_of(deploy.load(demo_onnx, tune=False), token="secret")
    client = testing.TestClient(create_app(service))
    statuses = {route: client.request(*route.split()).status_code for route in ROUTES}
    assert set(statuses.values()) == {200, 401}, statuses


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
