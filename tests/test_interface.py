"""The two promises: released names and flags stay, and released files open.

The tables hold what the user docs show, and no more.
"""

import inspect
import json
import re
from pathlib import Path

import numpy as np
import pytest
import typer
import yaml

import deploy
from deploy.cli.app import app
from deploy.site.config import read_site
from tests.tiny_models import colour_classifier, colour_segmenter, node, tiny_model

DATA = Path(__file__).parent / "data"
MANUAL = Path(__file__).parents[1] / "docs/python.md"
RUNNING = "--device --precision --threads --tune --no-tune"

SIGNATURES = {
    "Chain": "detector, second",
    "TextReader": "detector, recognizer, orientation=null, threshold=0.5",
    "TextDetector": "path",
    "TextRecognizer": "path",
    "Tracker": "threshold=0, patience=3",
    "Line": "name, points, left='left', right='right'",
    "Zone": "name, points",
    "Scene": "places, tracker, anchor='bottom'",
    "Motion": "look_again=2",
}
EXPORT_OPTIONS = (
    "size batch config labels threshold model_version keep_opset network_only single_input"
)
ARGUMENTS = {
    "device": "CPU",
    "precision": "f32",
    "hint": "throughput",
    "threads": 1,
    "tune": False,
    "bits": 12,
    "reduced_decode": False,
}
OWN_ARGUMENTS = {
    "Detector": {"tile": True},
    "Segmenter": {"tile": True},
    "Classifier": {"top_k": 2},
    "PoseEstimator": {"dark": False},
}
# Each predictor's result, and its members beside draw, to_list and to_json.
RESULTS = {
    "Detector": "Detections xyxy confidence class_id names mask corners tracker_id then only crops"
    " keypoints to_supervision",
    "Classifier": "Classes class_id confidence names only",
    "Segmenter": "Mask mask labels save_png confidence regions",
    "Embedder": "Embedding vector",
    "PoseEstimator": "Keypoints xy confidence class_id names",
    "Network": "Outputs tensors save_npz",
}
ERRORS = ["ConfigError", "DeviceError", "InputError", "ModelError"]
ROUTES = [
    *(f"GET /{path}" for path in ("", "live", "model", "metrics", "healthz", "openapi.json", "v2")),
    *(f"GET /v2/{path}" for path in ("health/live", "health/ready", "models/demo")),
    "GET /v2/models/demo/versions/1/ready",
    "HEAD /healthz",
    "POST /predict",
    "POST /v2/models/demo/infer",
    "POST /v1/vision/detection",
]
SITE = """
model: detector.onnx
then: [det.onnx, rec.onnx]
orientation: cls.onnx
device: CPU
precision: f32
classes: [person]
threshold: {person: 0.35, "*": 0.6}
look_again: 1s
patience: 2s
cameras:
  door:
    source: 0
    size: [360, 640]
    lines:
      gate: {points: [[160, 0], [160, 180]], left: in, right: out}
      kerb: [[0, 90], [320, 90]]
    zones: {queue: [[0, 0], [90, 0], [90, 90]]}
    anchor: centre
    classes: [car]
    threshold: 0.4
snapshots: {folder: evidence, keep: 7d, max_size: 2GB, events: [crossed]}
mqtt: {url: "mqtts://127.0.0.1", topic: shop, ca_file: ca.pem, discovery: true}
webhook: {url: "http://127.0.0.1/events", headers: {X-Shop: one}}
spool: {file: events.spool, max_events: 10}
record: {file: counts.db, max_size: 500MB}
"""
FLAGS = {
    "demo": "--save --device",
    "export": "-o --output --size --batch --config --labels --keep-opset --network-only"
    " --single-input --threshold --model-version",
    "predict": f"{RUNNING} --threshold --hint --tile --top-k --save --shards --ray --bits"
    " --reduced-decode --classes --track --then --save-crops --segment --resume --format"
    " --regions --min-area --orientation",
    "verify": "--against --images --limit --bits --device --precision --json",
    "compare": f"{RUNNING} --images --annotations --max-loss --report --json --bits",
    "inspect": "--json --graphs --device --precision",
    "eval": f"{RUNNING} --images --annotations --json --bits --reduced-decode --report --threshold"
    " --then --orientation",
    "quantize": "--images -o --output --annotations --max-loss --bits --judge-images",
    "benchmark": f"{RUNNING} --threshold --hint --image --seconds --json --bits",
    "devices": "--json",
    "serve": f"{RUNNING} --threshold --hint --host --port --source --bits --reduced-decode"
    " --classes --watch --token --no-token --queue --max-megabytes --max-megapixels"
    " --then --orientation",
    "run": f"{RUNNING} --check --save --host --port --token --no-token --resend --stay --watch",
    "counts": "--by --since --format --recordings",
}


@pytest.fixture(scope="module")
def predictors(tmp_path_factory):
    folder = tmp_path_factory.mktemp("interface")
    embedder = colour_classifier(folder / "embedder", task="embedding")
    files = {
        "Detector": DATA / "card_1_detector.onnx",
        "Classifier": colour_classifier(folder / "classifier"),
        "Segmenter": colour_segmenter(folder / "segmenter"),
        "Embedder": embedder,
        "PoseEstimator": tiny_model(folder / "pose", [node("Relu", ["x"], ["y"])], task="pose"),
        "Network": embedder,
    }
    return {
        name: getattr(deploy, name)(file, **ARGUMENTS, **OWN_ARGUMENTS.get(name, {}))
        for name, file in files.items()
    }


def documented_members(predictor):
    section = MANUAL.read_text("utf-8").split("### Methods and attributes")[1].split("\n#")[0]
    rows = re.findall(r"^\| (`.*?) \| (?:(`[\w` ]+`) only)?", section, re.MULTILINE)
    cells = " ".join(cell for cell, only in rows if not only or f"`{predictor}`" in only)
    return set(re.findall(r"\w+", cells))


def test_names():
    results = [members.split()[0] for members in RESULTS.values()]
    names = {
        "export",
        "load",
        "DeployError",
        "Text",
        "TextLines",
        *ERRORS,
        *SIGNATURES,
        *RESULTS,
        *results,
    }
    assert set(deploy.__all__) == names


@pytest.mark.parametrize("name", SIGNATURES)
def test_arguments(name):
    parameters = inspect.signature(getattr(deploy, name)).parameters
    documented = dict(each.partition("=")[::2] for each in SIGNATURES[name].split(", "))
    assert list(parameters)[: len(documented)] == list(documented)
    defaults = {key: yaml.safe_load(text) for key, text in documented.items() if text}
    assert {key: parameters[key].default for key in defaults} == defaults


def test_export_options():
    assert set(EXPORT_OPTIONS.split()) <= inspect.signature(deploy.export).parameters.keys()


def test_load_takes_the_predictors_arguments():
    options = ARGUMENTS | {"threshold": 0.3, "classes": ["red"], "tile": True}
    detector = deploy.load(DATA / "card_1_detector.onnx", **options)
    assert isinstance(detector, deploy.Detector)
    assert (detector.threshold, detector.classes, detector.tile) == (0.3, [0], True)


def test_defaults():
    detector = deploy.Detector(DATA / "card_1_detector.onnx")
    assert (detector.classes, detector.tile, detector.reduced_decode) == (None, False, False)
    assert inspect.signature(deploy.Detector).parameters["device"].default == "AUTO"
    classifier = deploy.Classifier(DATA / "card_1_classifier.xml")
    assert (classifier.threshold, classifier.top_k) == (0, None)


@pytest.mark.parametrize("name", RESULTS)
def test_a_predictor_has_exactly_the_documented_members(name, predictors):
    public = {member for member in dir(predictors[name]) if not member.startswith("_")}
    assert public == documented_members(name)


@pytest.mark.parametrize("name", RESULTS)
def test_a_predictor_tells_its_settings(name, predictors):
    predictor = predictors[name]
    given = {key: ARGUMENTS[key] for key in ("device", "precision", "bits", "reduced_decode")}
    given |= OWN_ARGUMENTS.get(name, {})
    assert {key: getattr(predictor, key) for key in given} == given
    assert json.loads(predictor.card.dump())["version"] == 3
    assert {"name", "precision", "deviation", "runs", "failure"} <= set(dir(predictor.devices[0]))


def test_threshold_and_classes_can_be_set():
    classifier = deploy.load(DATA / "card_1_classifier.xml", tune=False)
    classifier.classes = ["red", "blue"]
    assert classifier.predict(blocks()).names == ["red", "blue"]
    classifier.threshold = {"blue": 1}
    assert classifier.predict(blocks()).names == ["red"]
    assert classifier.predict(blocks(), threshold=0, classes=["green"]).names == ["green"]


@pytest.mark.parametrize("name", RESULTS)
def test_results(name, predictors):
    kind, *members = RESULTS[name].split()
    (result,) = predictors[name].stream([blocks()])
    assert isinstance(result, getattr(deploy, kind))
    assert {*members, "to_list", "to_json", "to_pandas", "model_id", "draw"} <= set(dir(result))
    assert {"image", "source", "index", "time"} <= set(dir(result.frame))


def test_members_of_chains_and_tracking(predictors):
    line, zone = deploy.Line("a", [[0, 0], [0, 9]]), deploy.Zone("b", [[0, 0], [0, 9], [9, 9]])
    tracker = deploy.Tracker()
    scene = deploy.Scene([line, zone], tracker)
    scene.update(predictors["Detector"].predict(blocks()), time=0)
    for instance, members in [
        (deploy.Chain(predictors["Detector"], predictors["Classifier"]), "predict stream"),
        (tracker, "update"),
        (scene, "update end draw found"),
        (deploy.Motion(), "is_due"),
    ]:
        assert set(members.split()) <= set(dir(instance))
    assert (set(line.counts), set(zone.counts)) == ({"left", "right"}, {"entered", "inside"})


def test_site_keys(tmp_path):
    """An unknown key is an error, so a file that is read has none."""
    (tmp_path / "ca.pem").touch()
    (site := tmp_path / "site.yml").write_text(SITE)
    assert list(read_site(site).cameras) == ["door"]
    site.write_text(SITE + "colour: red")
    with pytest.raises(deploy.ConfigError, match="colour"):
        read_site(site)


def test_routes(demo_onnx):
    testing = pytest.importorskip("fastapi.testclient")
    from deploy.server.http.app import create_app
    from tests.server.serving import service_of

    service = service_of(deploy.load(demo_onnx, tune=False), token="secret")
    client = testing.TestClient(create_app(service))
    statuses = {route: client.request(*route.split()).status_code for route in ROUTES}
    assert set(statuses.values()) == {200, 401}, statuses


def test_errors():
    assert all(issubclass(getattr(deploy, name), deploy.DeployError) for name in ERRORS)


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
