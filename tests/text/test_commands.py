"""Text wherever a predictor works: on the command line, in the server and at a site."""

import csv
import json
from pathlib import Path

import cv2
import httpx
import numpy as np
import pytest
import yaml
from typer.testing import CliRunner

import deploy
from deploy.cli.app import app
from deploy.evaluation.metrics.text_detection import TextBoxMetric
from deploy.geometry import polygons
from tests.helpers import run_deploy
from tests.server.serving import serving
from tests.site.shop import GATE, HEIGHT, WIDTH
from tests.text import pages

PAGE = pages.parcel_label()


@pytest.fixture(autouse=True)
def models(ppocr, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for kind in ("det", "rec", "cls"):
        Path(f"{kind}.onnx").symlink_to(ppocr(kind))
    Path("pages").mkdir()
    cv2.imwrite("pages/a.png", PAGE.pixels)


def printed(*words):
    run = CliRunner().invoke(app, list(map(str, words)))
    if run.exception:
        raise run.exception
    return run.stdout


def texts_in(entries):
    return [entry["then"][0]["text"] for entry in entries]


def test_each_format():
    command = "predict", "det.onnx", "pages/a.png", "--then", "rec.onnx"
    record = json.loads(printed(*command, "--save", "out"))
    assert texts_in(record["results"]) == PAGE.text and Path(record["saved"]).is_file()
    assert list(record["results"][0]["then"][0]) == ["text", "score"]
    rows = csv.DictReader(printed(*command, "--format", "csv").splitlines())
    assert [row["then_label"] for row in rows] == PAGE.text
    assert printed(*command, "--format", "text").splitlines() == PAGE.text

    cv2.imwrite("pages/b.png", PAGE.pixels[::-1, ::-1])
    options = "--then", "rec.onnx", "--orientation", "cls.onnx", "--format", "text"
    lines = printed("predict", "det.onnx", "pages", *options).splitlines()
    assert lines == ["==> pages/a.png <==", *PAGE.text, "==> pages/b.png <==", *PAGE.text[::-1]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--format", "text"], "needs a text recogniser"),
        (["--orientation", "cls.onnx"], "orientation"),
        (["--then", "cls.onnx", "--orientation", "cls.onnx"], "orientation"),
    ],
)
def test_options_that_need_a_recogniser(options, message):
    with pytest.raises(deploy.ConfigError, match=message):
        printed("predict", "det.onnx", "pages", *options)


def test_the_server():
    with serving("det.onnx", "--then", "rec.onnx", "--orientation", "cls.onnx") as (_, url):
        upside_down = cv2.imencode(".png", PAGE.pixels[::-1, ::-1])[1].tobytes()
        reply = httpx.post(f"{url}/predict", content=upside_down, timeout=60).json()
    assert texts_in(reply["results"]) == PAGE.text[::-1]


def test_a_site_reads_the_label_of_each_parcel_that_crosses(blocks_onnx):
    parcel = pages.written((70, 120), [("20417", 12, 16, 30)]).pixels * np.uint8([0, 0, 1])
    video = cv2.VideoWriter("belt.avi", cv2.VideoWriter.fourcc(*"MJPG"), 25, (WIDTH, HEIGHT))
    for x in range(40, 170, 8):
        frame = np.zeros((HEIGHT, WIDTH, 3), np.uint8)
        frame[50:120, x : x + 120] = parcel
        video.write(frame)
    video.release()
    camera = {"source": "belt.avi", "lines": {"gate": GATE}}
    site = {"model": str(blocks_onnx), "then": ["det.onnx", "rec.onnx"], "cameras": {"a": camera}}
    Path("site.yml").write_text(yaml.safe_dump(site))
    run = run_deploy("run", "site.yml")
    (crossed,) = (x for x in map(json.loads, run.stdout.splitlines()) if x["event"] == "crossed")
    assert texts_in(crossed["then"]) == ["20417"]


def write_labels(**by_picture):
    rows = (
        f"pages/{x}.png\t{json.dumps(own, ensure_ascii=False)}\n" for x, own in by_picture.items()
    )
    Path("Label.txt").write_text("".join(rows), "utf-8")


def test_eval_reads_label_txt():
    first, second = PAGE.label()
    missed = {"transcription": "ab", "points": [[300, 140], [340, 140], [340, 155], [300, 155]]}
    write_labels(a=[first | {"transcription": "Parcel-20418"}, second, missed])

    def figures(*models):
        return json.loads(
            printed("eval", *models, "--images", "pages", "--annotations", "Label.txt", "--json")
        )

    boxes, both, lines = (
        figures("det.onnx"),
        figures("det.onnx", "--then", "rec.onnx"),
        figures("rec.onnx"),
    )
    assert boxes["hmean"] == both["hmean"] == pytest.approx(0.8) and "line_accuracy" not in boxes
    for each in (both, lines):
        assert each["line_error_rate"] == pytest.approx(2 / 3, abs=1e-4)
        assert each["character_error_rate"] == pytest.approx(3 / 18, abs=1e-4)
    table = printed(
        "eval", "det.onnx", "--then", "rec.onnx", "--images", "pages", "--annotations", "Label.txt"
    )
    assert "character_error_rate" in table

    cv2.imwrite("pages/line.png", PAGE.pixels[20:75])
    Path("Label.txt").write_text("line.png\tParcel-20417\n")
    assert figures("rec.onnx")["line_accuracy"] == 1
    with pytest.raises(deploy.InputError, match="text without boxes"):
        figures("det.onnx")


def test_hmean_follows_icdar_2015():
    def box(left, right):
        return [[left, 0], [right, 0], [right, 10], [left, 10]]

    labels = {"a": box(0, 100), "b": box(200, 300), "###": box(400, 500)}
    write_labels(a=[{"transcription": text, "points": x} for text, x in labels.items()])
    # A match and its double, an IoU of exactly a half, and two on illegible text, one too little.
    corners = np.float32([box(0, 51), box(0, 90), box(200, 250), box(480, 510), box(490, 520)])
    boxes = polygons.bounds(corners.reshape(-1, 8))
    found = deploy.Detections(boxes, np.ones(5), np.zeros(5, int), ["text"] * 5, corners=corners)
    figures = TextBoxMetric(Path("pages"), Path("Label.txt"), []).score([found]).overall
    assert figures == pytest.approx({"hmean": 1 / 3, "precision": 1 / 4, "recall": 1 / 2})


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("a.png []", "line 1: a tab must follow"),
        ('a.png\t[{"transcription": "a", "points": [[0, 0]]}]', "line 1: .*points"),
        ("a.png\t[]\na.png\t[]", "line 2: a.png is named twice"),
        ("a.png\t[]", "holds no text"),
    ],
)
def test_a_faulty_label_file(row, message):
    Path("Label.txt").write_text(row)
    with pytest.raises(deploy.InputError, match=message):
        TextBoxMetric(Path("pages"), Path("Label.txt"), [])


def test_verify_compares_lines_with_paddles(shared_model):
    folder = shared_model("trained_ppocr_det")
    deploy.export(folder, "paddles.onnx")
    report = printed("verify", "paddles.onnx", "--against", folder, "--images", "pages")
    assert "lines matched" in report and report.splitlines()[-1].startswith("Same as Paddle")
