"""The library leaves its host's settings alone; the command line makes its own."""

import json

import cv2
import pytest

from tests.helpers import run_python
from tests.media.cameras import PASSWORD, free_port, write_video

OURS = ("OPENCV_FFMPEG_LOGLEVEL", "OPENCV_LOG_LEVEL", "OPENCV_FOR_THREADS_NUM", "GLOG_minloglevel")
# Prints what running its first argument changed.
WATCH = """
import json, logging, os, sys, warnings
import cv2, numpy, onnx, openvino, PIL.Image, pydantic

def state():
    return {
        **os.environ,
        "threads": cv2.getNumThreads(),
        "log level": getattr(cv2.utils, "logging", cv2).getLogLevel(),
        "filters": repr(warnings.filters),
        "handlers": len(logging.root.handlers),
        "pixels": PIL.Image.MAX_IMAGE_PIXELS,
    }

cv2.setNumThreads(3)
before, (code, *given) = state(), sys.argv[1:]
try:
    exec(code)
finally:
    print(json.dumps([name for name, value in state().items() if before.get(name) != value]))
"""


def changes(code, *arguments):
    run = run_python("-c", WATCH, code, *arguments, unset=OURS)
    assert run.returncode == 0, run.stderr
    return json.loads(run.stdout.splitlines()[-1]), run.stdout + run.stderr


def test_the_library_changes_nothing(demo_folder, scene, tmp_path):
    video = write_video(tmp_path / "a.mp4", cv2.imread(str(scene)), 2)
    code = """
import deploy
predictor = deploy.Detector(deploy.export(given[0], given[2] + ".onnx"), tune=False)
predictor.predict(given[1]).draw(given[1])
assert len(list(predictor.stream(given[2]))) == 2
"""
    assert changes(code, demo_folder, scene, video)[0] == []


def test_the_command_sets_its_own_process_up(demo_onnx, scene):
    code = "import deploy.cli; sys.argv[1:] = given; deploy.cli.main()"
    changed, _ = changes(code, "predict", demo_onnx, scene, "--no-tune")
    assert {"threads", "filters", "OPENCV_FFMPEG_LOGLEVEL", "OPENCV_LOG_LEVEL"} <= set(changed)


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("rtsp://{}/a", []),
        (f"rtsp://admin:{PASSWORD}@{{}}/a", ["OPENCV_FFMPEG_LOGLEVEL"]),
        (f"rtsp://{{}}/a?password={PASSWORD}", ["OPENCV_FFMPEG_LOGLEVEL"]),
    ],
)
def test_ffmpeg_is_silenced_only_for_a_password(url, expected):
    code = """
import deploy, deploy.media.sources as sources
try:
    next(sources.frames(given[0]))
except deploy.InputError as error:
    print(error)
"""
    changed, printed = changes(code, url.format(f"127.0.0.1:{free_port()}"))
    assert changed == expected and "cannot open" in printed and PASSWORD not in printed
    assert ("Connection refused" in printed) == (not expected)
