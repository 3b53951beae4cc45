"""Nothing is sent, and nothing heavy is loaded for no reason. CI=true would hide the first."""

import json

import pytest

from tests.helpers import run_python

# Inherited by child processes, from which the telemetry package sends.
GUARD = """
import os, sys

def block(event, arguments):
    if event.startswith(("socket.connect", "socket.getaddr", "socket.send", "urllib.")):
        with open(os.environ["ATTEMPTS"], "a") as file:
            print(event, file=file)
        raise OSError("the network is blocked")

sys.addaudithook(block)
"""


@pytest.fixture
def as_a_user(tmp_path):
    """Run Python with a fresh home and the network blocked. Gives its output and its attempts."""
    home, attempts = tmp_path / "home", tmp_path / "attempts"
    home.mkdir()
    attempts.touch()
    (tmp_path / "sitecustomize.py").write_text(GUARD)

    def run(code, *arguments):
        done = run_python(
            "-c", code, *arguments, unset=("CI", "NNCF_CI", "TF_BUILD", "JENKINS_URL"),
            HOME=str(home), PYTHONPATH=str(tmp_path), ATTEMPTS=str(attempts),
        )  # fmt: skip
        assert done.returncode == 0, done.stderr
        return done.stdout, attempts.read_text(), sorted(home.rglob("*"))

    return run


def test_the_guard_records_an_attempt(as_a_user):
    code = "import socket\ntry: socket.getaddrinfo('127.0.0.1', 9)\nexcept OSError: pass"
    assert as_a_user(code)[1] == "socket.getaddrinfo\n"


def test_exporting_predicting_and_quantising_send_nothing(as_a_user, demo_folder, scene, tmp_path):
    for index in range(2):
        (tmp_path / f"{index}.jpg").write_bytes(scene.read_bytes())
    code = """
import sys, pathlib, deploy
from deploy.quantization.quantize import quantize
folder, here = sys.argv[1], pathlib.Path(sys.argv[2])
deploy.load(folder).predict(here / "0.jpg")
quantize(folder, here, here / "small.xml", max_loss=1)
print([name for name in sys.modules if name.startswith("openvino_telemetry")])
"""
    assert as_a_user(code, demo_folder, tmp_path) == ("[]\n", "", [])


def test_the_users_consent_file_is_left_alone(as_a_user, demo_onnx, tmp_path):
    consent = tmp_path / "home/intel/openvino_telemetry"
    consent.parent.mkdir()
    consent.write_text("1")
    _, attempts, files = as_a_user("import deploy, sys; deploy.Detector(sys.argv[1])", demo_onnx)
    assert (attempts, files, consent.read_text()) == ("", [consent.parent, consent], "1")


def test_openvinos_converter_is_still_there_for_the_user():
    code = "from deploy import Detector; import openvino; print(openvino.convert_model.__name__)"
    assert run_python("-c", code).stdout == "convert_model\n"


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("deploy.Detector(onnx).predict(scene).draw(scene)", {"paddle", "onnx"}),
        ("deploy.export(folder, onnx + '.again.onnx')", {"paddle", "openvino"}),
    ],
)
def test_each_job_loads_only_its_own_libraries(code, unwanted, demo_onnx, demo_folder, scene):
    program = (
        "import deploy, json, sys; onnx, folder, scene = sys.argv[1:];"
        f"{code}; print(json.dumps(list(sys.modules)))"
    )
    loaded = json.loads(run_python("-c", program, demo_onnx, demo_folder, scene).stdout)
    assert "numpy" in loaded and not unwanted.intersection(loaded)
