"""What the tests of evaluation share, so that no slow step is done twice."""

from functools import partial
from hashlib import sha256

import numpy as np
import pytest

import deploy
from deploy.evaluation.benchmark import interleaved_seconds
from deploy.evaluation.verify import originals, verifier
from deploy.evaluation.verify.paddle_runner import PaddleOracle
from deploy.loading import predictor_for
from deploy.media.pictures.decoding import decode, save
from deploy.quantization import quantize as quantization
from tests.paddle_programs import quantised_detector_folder

MOST_BYTES_OF_A_RUN = 20_000_000


@pytest.fixture(scope="module")
def paddle_runs():
    return {}


@pytest.fixture(autouse=True)
def paddle_runs_once(paddle_runs, monkeypatch):
    """Paddle's tensors for one model and input are kept. The noise is seeded, so it repeats too."""

    class RememberingOracle(PaddleOracle):
        def __init__(self, files, *arguments):
            super().__init__(files, *arguments)
            self._runs = paddle_runs.setdefault((files.graph, *self._watched), {})

        def __call__(self, inputs):
            key = sha256(b"".join(inputs[name].tobytes() for name in self.inputs)).digest()
            run = self._runs.get(key) or super().__call__(inputs)
            if sum(x.nbytes for x in run.values()) <= MOST_BYTES_OF_A_RUN:
                self._runs[key] = run
            return {name: x.copy() for name, x in run.items()}

    monkeypatch.setattr(originals, "PaddleOracle", RememberingOracle)


@pytest.fixture
def untuned(monkeypatch):
    """`verify` compiles each network once, as it is."""
    monkeypatch.setattr(verifier, "predictor_for", partial(predictor_for, tune=False))


def time_briefly(patch):
    """`quantize` times both models for seconds, and no test depends on the figures."""
    patch.setattr(quantization, "interleaved_seconds", partial(interleaved_seconds, seconds=0))


@pytest.fixture(autouse=True)
def brief_timing(monkeypatch):
    time_briefly(monkeypatch)


@pytest.fixture(scope="session")
def quantised_detector(tmp_path_factory):
    """The export of a detector that was trained for INT8, and its Paddle folder."""
    folder = quantised_detector_folder(tmp_path_factory.mktemp("quantised"))
    return deploy.export(folder, folder.with_suffix(".onnx")), folder


@pytest.fixture(scope="session")
def calibration_pictures(scene, tmp_path_factory):
    folder = tmp_path_factory.mktemp("calibration")
    for index in range(12):
        save(folder / f"{index}.png", np.rot90(decode(scene)[3 * index :], index).copy())
    return folder


@pytest.fixture(scope="session")
def demo_int8(demo_onnx, calibration_pictures, tmp_path_factory):
    """The file, alone in its folder, and the report of its quantisation."""
    path = tmp_path_factory.mktemp("int8") / "small.xml"
    with pytest.MonkeyPatch.context() as patch:
        time_briefly(patch)
        return path, quantization.quantize(demo_onnx, calibration_pictures, path)
