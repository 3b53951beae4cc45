"""Pictures that their caller reuses, and predictors that go to other processes."""

import io
import pickle
import shutil

import cv2
import numpy as np
import pytest
from PIL import Image

import deploy
from deploy.backend.devices import forks
from tests.helpers import run_python
from tests.tiny_models import colour_classifier, flat

COLOURS = ["red", "green", "blue"] * 4


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    return deploy.load(colour_classifier(tmp_path_factory.mktemp("m")), hint="throughput")


def encoded(colours, kind):
    first, *rest = (Image.new("RGB", (300, 300), colour) for colour in colours)
    first.save(buffer := io.BytesIO(), kind, append_images=rest, save_all=bool(rest))
    return buffer.getvalue()


def test_a_buffer_may_be_refilled(classifier):
    def refilled(buffer):
        for colour in COLOURS:
            buffer[:] = encoded([colour], "BMP")
            yield buffer

    assert [result.names[0] for result in classifier.stream(refilled(bytearray()))] == COLOURS


@pytest.mark.parametrize("good", [1, 3, 5])
def test_results_before_a_failing_source_are_delivered(good, tmp_path):
    batched, found = deploy.load(colour_classifier(tmp_path, batch=3)), []
    with pytest.raises(deploy.InputError, match=r"missing\.mp4"):
        found.extend(batched.stream([flat(9, 0, 0)] * good + ["missing.mp4"]))
    assert len(found) == good


def test_a_result_draws_on_a_picture_as_its_predictor_read_it(demo_onnx, scene):
    picture = cv2.imread(str(scene))
    deep = picture.astype(np.uint16) << 4
    found = deploy.Detector(demo_onnx, bits=12, tune=False).predict(deep)[:1]
    assert len(found) and np.array_equal(found.draw(deep), found.draw(picture))


def test_a_predictor_pickles_as_its_path_and_settings(demo_onnx, scene, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(demo_onnx, "model.onnx")
    detector = deploy.Detector("model.onnx", hint="throughput", tune=False, tile=True, bits=12)
    detector.threshold = 0.05
    pickled = pickle.dumps(detector)
    monkeypatch.chdir("/")
    copy = pickle.loads(pickled)
    assert len(pickled) < 10_000 and (copy.tile, copy.bits) == (True, 12)
    assert copy.predict(scene).to_list() == detector.predict(scene).to_list() != []

    shutil.copy(colour_classifier(tmp_path / "m"), tmp_path / "model.onnx")
    with pytest.raises(deploy.ModelError, match="has changed"):
        pickle.loads(pickled).predict(scene)


FORKING = """
import multiprocessing, os, signal, sys, deploy
model, scene, hint = *sys.argv[1:3], sys.argv[3] or None
detector = deploy.Detector(model, hint=hint, tune=False)
expected = detector.predict([scene] * 16)[0].to_list()
deploy.Detector(model, hint=hint, tune=False).predict(scene)  # leaves idle threads behind
signal.alarm(60)
if not os.fork():
    signal.alarm(50)
    results = [*detector.predict([scene] * 16), deploy.Detector(model, hint=hint).predict(scene)]
    sys.exit(any(len(result) != len(expected) for result in results))
assert os.wait()[1] == 0
with multiprocessing.get_context("fork").Pool(2) as pool:
    assert [x.to_list() for x in pool.map(detector.predict, [scene] * 2)] == [expected] * 2
assert detector.predict(scene).to_list() == expected != []
"""


@pytest.mark.parametrize("hint", ["", "throughput"])
def test_a_predictor_works_after_a_fork(hint, demo_onnx, scene):
    run = run_python("-c", FORKING, demo_onnx, scene, hint)
    assert run.returncode == 0, run.stderr


def test_a_forked_process_is_refused_its_parents_accelerator(monkeypatch):
    monkeypatch.setattr(forks, "_devices", {"CPU", "GPU"})
    monkeypatch.setattr(forks, "_lost_devices", set())
    monkeypatch.setattr(forks, "_owners", set())
    forks._disown()
    forks.check_usable("CPU")
    with pytest.raises(deploy.DeviceError, match="spawn"):
        forks.check_usable("GPU")
