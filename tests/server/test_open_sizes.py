"""Serving a model whose input follows each picture."""

import threading
import time

import pytest
from fastapi.testclient import TestClient

import deploy
from deploy.server.http.app import create_app
from deploy.server.model import Served
from deploy.server.settings import ServerSettings
from deploy.support import memory
from tests.server.serving import service_of
from tests.server.test_budget import ask, encoded
from tests.tiny_models import strided_segmenter


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return strided_segmenter(tmp_path_factory.mktemp("open"), stride=2)


def client_of(predictor):
    return TestClient(create_app(service_of(predictor)), "http://127.0.0.1")


def test_each_size_gets_its_answer_or_a_refusal(model, monkeypatch):
    with client_of(deploy.load(model, "CPU", tune=False)) as client:

        def post(*size):
            return client.post("/predict", content=encoded(size, "PNG"))

        assert client.get("/model").json()["input_size"] is None
        assert post(30, 8).json()["width"] == 30
        for size in (31, 9), (1, 1):
            assert post(*size).status_code == 400 and "cannot take" in post(*size).text
        monkeypatch.setattr(memory, "spare_bytes", lambda: 1e6)
        assert (refusal := post(1000, 1000)).status_code == 413 and "smaller" in refusal.text
        assert post(8, 30).status_code == client.get("/v2/health/ready").status_code == 200


@pytest.mark.parametrize(
    ("kind", "shape"), [(deploy.Segmenter, [-1, -1]), (deploy.Network, [1, 3, -1, -1])]
)
def test_kserve_tells_the_open_sides(kind, shape, model):
    with client_of(kind(model, "CPU", tune=False)) as client:
        assert shape in [x["shape"] for x in client.get("/v2/models/tiny").json()["outputs"]]


def test_a_new_model_with_a_coarse_stride_passes_its_trial(tmp_path):
    served = Served.of(deploy.load(strided_segmenter(tmp_path, stride=64), "CPU", tune=False))
    assert served.on_blank().mask.shape == (512, 768)


def test_pictures_take_turns_with_the_networks_memory(model, monkeypatch):
    """Two of them could be decoded at once."""
    monkeypatch.setattr(ServerSettings, "picture_bytes", 50_000_000)
    service = service_of(deploy.load(model, "CPU", hint="throughput", tune=False))
    alone = threading.Lock()

    def answer(*_):
        assert alone.acquire(blocking=False)
        time.sleep(0.05)
        alone.release()

    monkeypatch.setattr(service, "_answer", answer)
    assert len(ask(service, encoded((1800, 1800), "JPEG"), 3)) == 3
