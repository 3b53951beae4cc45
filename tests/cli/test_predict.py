import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

import deploy
from deploy.cli.app import app
from deploy.media.pictures.decoding import decode
from deploy.media.sources import frames
from deploy.pipelines.batch import job
from tests.helpers import run_deploy
from tests.media.cameras import PASSWORD, HttpCamera, stamp_of, write_video
from tests.tiny_models import colour_classifier, flat


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def put(scene):
    def copy(*names):
        for name in names:
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(scene, name)

    return copy


def invoke(*arguments):
    return CliRunner().invoke(app, ["predict", "--no-tune", *map(str, arguments)])


def predict(*arguments, status=0):
    run = invoke(*arguments)
    assert run.exit_code == status, repr(run.exception)
    return [json.loads(line) for line in run.stdout.splitlines()]


def test_a_line_holds_the_source_and_the_predictor_s_results(demo_onnx, scene):
    expected = deploy.load(demo_onnx, threshold=0.1, tune=False).predict(scene).to_list()
    assert expected
    lines = predict(demo_onnx, scene, "--threshold", 0.1)
    height, width, _ = decode(scene).shape
    assert lines == [{"source": str(scene), "width": width, "height": height, "results": expected}]


def test_broken_files_get_their_own_lines_in_order(demo_onnx, put):
    names = ["d/a 猫.JPG", "d/b.jpg", "d/c.mp4", "d/d.jpg", os.fsdecode(b"d/\xff.jpg")]
    put(*names)
    Path("d/b.jpg").write_text("text")
    Path("d/c.mp4").write_text("text")
    lines = predict(demo_onnx, "d", "missing.jpg", "*.png", status=1)
    assert [line["source"] for line in lines] == [*names, "missing.jpg", "*.png"]
    assert ["error" in line for line in lines] == [False, True, True, False, False, True, True]
    assert set(lines[1]) == {"source", "error"}


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        (["a.jpg"], "latency"),
        (["0"], "latency"),
        (["a.mp4"], "throughput"),
        (["d"], "throughput"),
        (["d/*.jpg"], "throughput"),
        (["a.jpg", "b.jpg"], "throughput"),
        (["d", "--hint", "latency"], "latency"),
    ],
)
def test_the_hint_suits_the_source(arguments, hint, put, monkeypatch):
    put("d/a.jpg", "d/b.jpg")
    monkeypatch.setattr(job, "load_to_print", lambda _, **given: sys.exit(given["hint"]))
    assert invoke("model.onnx", *arguments).output.strip() == hint


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["0", "1"], "must be the only source"),
        (["a.jpg", "--ray", "local", "--save", "out"], "--save does not work with --ray"),
        (["0", "--ray", "local"], "Ray reads only files and folders, not camera 0"),
    ],
)
def test_what_cannot_work_is_refused(arguments, message):
    assert message in str(invoke("model.onnx", *arguments).exception)


def test_saving_harms_no_input_and_no_other_drawing(demo_onnx, scene, put):
    inputs = ["x/a.jpg", "y/a.jpg", "y/A.JPG", "out/a.jpg", "out/a-3.jpg"]
    put(*inputs)
    lines = predict(demo_onnx, *inputs, "--save", "out")
    saved = {line["saved"] for line in lines}
    assert len({name.lower() for name in saved}) == len(inputs)
    assert all(Path(name).read_bytes() == scene.read_bytes() for name in inputs)
    assert all((decode(name) != decode(scene)).any() for name in saved)


def test_drawings_are_not_taken_for_inputs_and_a_second_run_replaces_them(demo_onnx, put):
    put("d/a.jpg")
    Path("d/out").mkdir()
    assert [line["saved"] for line in predict(demo_onnx, "d", "--save", "d/out")] == ["d/out/a.jpg"]
    assert predict(demo_onnx, "d/a.jpg", "--save", "d/out")[0]["saved"] == "d/out/a.jpg"


def test_videos_are_saved_frame_for_frame(demo_onnx, scene):
    write_video("a.avi", decode(scene), 6, "MJPG")
    lines = predict(demo_onnx, "a.avi", "a.avi", "--save", "out", "--threshold", 1)
    assert [line["frame"] for line in lines] == [*range(6), *range(6)]
    for name in ("out/a.mp4", "out/a-2.mp4"):
        assert [stamp_of(frame.picture) for frame in frames(name)] == list(range(6))


def test_a_segmenter_saves_its_overlay_and_its_mask(exported, scene):
    (line,) = predict(exported("v1_fastscnn"), scene, "--save", "out")
    with Image.open("out/scene.mask.png") as mask:
        assert mask.mode == "P"
        assert set(np.unique(mask)) == {entry["class_id"] for entry in line["results"]}
        assert decode(line["saved"]).shape[1::-1] == mask.size


def test_a_classifier_gives_its_top_five(exported, scene):
    model = exported("v1_mobilenetv2")
    classes = len(deploy.load(model, tune=False).predict(scene))
    assert len(predict(model, scene)[0]["results"]) == min(5, classes)
    assert len(predict(model, scene, "--top-k", 1)[0]["results"]) == 1


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_a_playable_recording(demo_onnx, scene, stop):
    camera = HttpCamera(decode(scene))
    camera.start()
    command = [sys.executable, "-m", "deploy", "predict", demo_onnx, camera.url, "--no-tune"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*command, "--save", "out"], **pipes) as process:
        printed = "".join(process.stdout.readline() for _ in range(5))
        process.send_signal(stop)
        printed, log = printed + process.stdout.read(), process.stderr.read()
    camera.stop()
    numbers = [json.loads(line)["frame"] for line in printed.splitlines()]
    assert process.returncode == 128 + stop
    assert list(Path("out").iterdir()) == [Path("out/stream.mp4")]
    assert sum(1 for _ in frames("out/stream.mp4")) >= numbers[-1] - numbers[0] + 1
    assert "dropped" in log and "Traceback" not in log
    assert PASSWORD not in printed + log


def test_one_picture_imports_nothing_that_it_does_not_use(demo_onnx, scene):
    command = [sys.executable, "-X", "importtime", "-m", "deploy", "predict", demo_onnx, scene]
    log = subprocess.run([*command, "--no-tune"], capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "deploy.pipelines.batch.job" in imported
    assert imported.isdisjoint(
        {"fastapi", "onnx", "paddle", "ray", "deploy.media.video", "deploy.media.drawing_style"}
    )


@pytest.mark.parametrize("name", ["a.tif", "a.gif", "a.png", "a.webp"])
def test_each_page_gets_a_line_and_a_drawing(name, tmp_path):
    first, *rest = (Image.new("RGB", (32, 32), colour) for colour in ("red", "blue", "green"))
    first.save(name, save_all=True, append_images=rest, lossless=True)
    first.save(f"one_{name}")
    lines = predict(colour_classifier(tmp_path / "m"), name, f"one_{name}", "--save", "out")
    found = [(line.get("frame"), line["results"][0]["label"]) for line in lines]
    assert found == [(0, "red"), (1, "blue"), (2, "green"), (None, "red")]
    assert [Path(line["saved"]).stem for line in lines] == [
        "a-page0",
        "a-page1",
        "a-page2",
        "one_a",
    ]


def test_a_cut_off_page_is_reported_after_the_others(tmp_path):
    first, *rest = (Image.fromarray(flat(n, 0, 0, (64, 64))) for n in (1, 2, 3))
    first.save("a.tif", save_all=True, append_images=rest)
    Path("a.tif").write_bytes(Path("a.tif").read_bytes()[:-5000])
    lines = predict(colour_classifier(tmp_path / "m"), "a.tif", status=1)
    assert [(line["frame"], "error" in line) for line in lines] == [(0, 0), (1, 0), (2, 1)]


def test_a_ten_bit_picture_needs_bits_and_says_so(demo_onnx, scene):
    cv2.imwrite("deep.png", decode(scene).astype(np.uint16) << 2)
    (expected,) = predict(demo_onnx, scene)
    assert predict(demo_onnx, "deep.png", "--bits", 10)[0]["results"] == expected["results"] != []
    run = run_deploy("predict", demo_onnx, "deep.png", "deep.png", "--no-tune")
    assert run.returncode == 1 and run.stdout.count("--bits 10") == 2


@pytest.mark.parametrize(
    ("redirection", "message"),
    [("> /dev/full", "No space left"), (">&-", "it is closed"), ("| true", None)],
)
@pytest.mark.parametrize("command", ["predict --no-tune {} {}", "inspect {}"])
def test_a_stdout_that_takes_nothing_gives_no_traceback(
    command, redirection, message, demo_onnx, scene
):
    line = f"{sys.executable} -m deploy {command.format(demo_onnx, scene)} {redirection}"
    run = subprocess.run(["bash", "-o", "pipefail", "-c", line], capture_output=True, text=True)
    assert run.returncode == 1 and "Traceback" not in run.stderr and "Exception" not in run.stderr
    assert not message or f"Error: cannot write to stdout: {message}" in run.stderr
