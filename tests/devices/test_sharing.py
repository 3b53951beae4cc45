"""A list of devices, of which some are slow or fail."""

import pickle
import threading
from functools import partial

import pytest
from fastapi.testclient import TestClient

import deploy
from deploy.backend.stages.base import Request
from deploy.server.http.app import create_app
from deploy.tasks.base.batching import just_in_time
from tests.devices.fake_box import INTEL
from tests.server.serving import service_of
from tests.tiny_models import colour_classifier, flat

COLOURS = {"red": flat(255, 0, 0), "green": flat(0, 255, 0), "blue": flat(0, 0, 255)}
NAMES = [*COLOURS, "red", "red", "blue", "green"] * 6
PICTURES = [COLOURS[name] for name in NAMES]


@pytest.fixture
def load(box, tmp_path):
    box(INTEL)
    return partial(deploy.load, colour_classifier(tmp_path))


@pytest.fixture
def before_inference(monkeypatch):
    real = Request.infer

    def install(action):
        monkeypatch.setattr(Request, "infer", lambda self, x: action(self._device) or real(self, x))

    return install


def failing(*devices):
    def fail(device):
        if device in devices:
            raise deploy.DeviceError(f"{device} is lost")

    return fail


def best(results):
    return [result.names[0] for result in results]


def test_one_picture_goes_to_the_first_device(load):
    classifier = load("vpu,GPU,npu")
    assert classifier.device == "NPU,GPU"
    assert best(map(classifier.predict, PICTURES)) == NAMES
    assert [use.runs for use in classifier.devices] == [len(NAMES), 0]
    assert best(pickle.loads(pickle.dumps(classifier)).predict(PICTURES)) == NAMES


def test_a_busy_device_holds_no_other_up(load, before_inference):
    classifier, is_busy, may_finish = load("GPU,CPU"), threading.Event(), threading.Event()
    before_inference(lambda device: device == "GPU" and (is_busy.set() or not may_finish.wait(60)))
    slow = threading.Thread(target=classifier.predict, args=PICTURES[:1])
    slow.start()
    assert is_busy.wait(60) and best(map(classifier.predict, PICTURES)) == NAMES
    may_finish.set()
    slow.join()
    assert [use.runs for use in classifier.devices] == [1, len(NAMES)]


def test_a_device_that_fails_is_dropped_and_loses_no_picture(load, before_inference, caplog):
    classifier = load("GPU,NPU,CPU")
    results = classifier.stream(PICTURES * 5)
    first = [next(results) for _ in range(3)]
    before_inference(failing("GPU"))
    assert best([*first, *results]) == NAMES * 5
    assert [use.failure for use in classifier.devices] == ["GPU is lost", None, None]
    assert caplog.text.count("GPU is dropped, which leaves NPU,CPU: GPU is lost") == 1


def test_a_picture_that_fails_everywhere_drops_no_device(load, before_inference):
    classifier = load("GPU,CPU")
    before_inference(failing("GPU", "CPU"))
    with pytest.raises(deploy.DeviceError, match="GPU is lost"):
        classifier.predict(PICTURES[0])
    before_inference(failing())
    assert best(classifier.predict(PICTURES)) == NAMES
    assert not any(use.failure for use in classifier.devices)


def test_the_server_goes_on_and_counts_the_loss(load, before_inference, scene):
    client = TestClient(create_app(service_of(load("GPU,CPU"))), "http://localhost")
    assert 'deploy_device_up{device="GPU"} 1.0' in client.get("/metrics").text
    before_inference(failing("GPU"))
    assert client.post("/predict", content=scene.read_bytes()).status_code == 200
    assert client.get("/healthz").status_code == 200
    metrics = client.get("/metrics").text
    assert 'deploy_device_up{device="GPU"} 0.0' in metrics
    assert 'deploy_device_runs_total{device="CPU"} 1.0' in metrics


def test_a_list_starts_without_a_device_that_is_refused(box, tmp_path, caplog):
    box(INTEL, NPU="garbage", GPU="refuses")
    path = colour_classifier(tmp_path)
    for asked in ("NPU,CPU", "CPU,NPU"):
        classifier = deploy.load(path, asked)
        assert (classifier.device, classifier.device_reason) == (
            "CPU",
            "the list could not use NPU",
        )
        assert "wrong answers" in classifier.devices[1].failure
    assert "Going on without NPU" in caplog.text
    with pytest.raises(deploy.DeviceError, match="unsupported layer"):
        deploy.load(path, "NPU,GPU")


def test_a_live_frame_is_taken_only_when_a_device_is_free():
    taken, done, all_busy = [], [], threading.Barrier(2, timeout=60)

    def frames():
        for number in range(20):
            assert len(taken) - len(done) < 2
            taken.append(number)
            yield number

    def work(number):
        all_busy.wait()
        done.append(number)
        return number

    assert list(just_in_time(work, frames(), 2)) == list(range(20))
