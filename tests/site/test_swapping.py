"""`deploy run --watch`, under live cameras."""

import shutil
import time
from collections import Counter
from hashlib import sha256

import onnx
import pytest
import yaml
from onnx import numpy_helper

import deploy
from tests.helpers import drop_checksum
from tests.media.cameras import HttpCamera, wait_until
from tests.server.serving import serving
from tests.site.shop import GATE, RED, picture
from tests.site.test_run import running


class Walker(HttpCamera):
    """Someone walks to where they are sent."""

    x = goal = 90

    def frame(self):
        self.x += max(min(self.goal - self.x, 6), -6)
        return picture({RED: (self.x, 120)})


@pytest.fixture
def walkers():
    for camera in (cameras := [Walker(None), Walker(None)]):
        camera.start()
    yield cameras
    for camera in cameras:
        camera.stop()


def version(source, folder, number):
    """Its score tells which it is, and every other one has its classes the other way round."""
    model, labels = onnx.load(source), ["person", "cart"][:: (-1) ** number]
    for weights in (x for x in model.graph.initializer if x.dims == [1, 3, 1]):
        values = numpy_helper.to_array(weights)
        values = values - number / 100 if values[0, 0] else abs(number % 2 - values)
        weights.CopyFrom(numpy_helper.from_array(values, weights.name))
    onnx.save(drop_checksum(model), folder / "edited.onnx")
    return deploy.export(folder / "edited.onnx", folder / f"{number}.onnx", labels=labels)


def test_ten_swaps_lose_no_crossing_and_each_event_names_its_model(blocks_onnx, walkers, tmp_path):
    versions = [version(blocks_onnx, tmp_path, number) for number in range(11)]
    ids = [sha256(path.read_bytes()).hexdigest()[:12] for path in versions]
    shutil.copy(versions[0], model := tmp_path / "model.onnx")
    cameras = {
        f"door{i}": {"source": x.url, "lines": {"gate": GATE}} for i, x in enumerate(walkers)
    }
    fields = {"model": str(model), "classes": ["person"], "cameras": cameras}
    (site := tmp_path / "site.yml").write_text(yaml.safe_dump(fields))
    with running(site, "--watch") as (process, events, metric):
        wait_until(lambda: len(events(kind="appeared")) == 2)
        for number, path in enumerate(versions[1:], 1):
            path.replace(model)
            time.sleep(0.05 * number)  # so that the swaps meet all parts of a crossing
            for walker in walkers:
                walker.goal = 320 - walker.goal
            wait_until(lambda n=number: len(events(kind="crossed")) == 2 * n)
            wait_until(lambda n=number: metric('model_reloads_total{outcome="loaded"}') == n)
        deploy.export(model, model, labels=["cart", "dog"])
        wait_until(lambda: metric('model_reloads_total{outcome="failed"}'))
        process.terminate()
        log = process.communicate(timeout=60)[1]
    kinds = Counter(x.get("direction", x["event"]) + x["event"][0] for x in events())
    assert kinds == {"appeareda": 2, "leftc": 10, "rightc": 10, "leftl": 2}
    assert {(x["track"], x["label"]) for x in events()} == {(1, "person")}
    assert [x["model_id"] for x in events()] == [
        ids[round(90 - 100 * x["score"])] for x in events()
    ]
    assert events()[-1]["model_id"] == ids[-1]
    assert log.count("gives classes other ids") == 10 and "no class named 'person'" in log


@pytest.mark.parametrize(
    ("option", "words"),
    [
        (["--threshold", "cart=0.3"], "no class named 'cart'"),
        (["--classes", "1"], "numbers of 'cart'"),
    ],
)
def test_a_server_refuses_a_model_that_lacks_a_class_in_use(option, words, blocks_onnx, tmp_path):
    httpx = pytest.importorskip("httpx")
    shutil.copy(blocks_onnx, model := tmp_path / "model.onnx")
    with serving(model, "--watch", *option) as (_, url):
        deploy.export(model, model, labels=["person", "dog"])
        assert words in wait_until(lambda: httpx.get(f"{url}/model").json()["reload_error"])
        assert httpx.get(f"{url}/model").json()["labels"] == ["person", "cart"]
