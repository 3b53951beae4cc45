"""`deploy eval --report`, on mistakes that are known."""

import csv
import json
import re
import shutil
from html import unescape
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image
from typer.testing import CliRunner

import deploy
from deploy.cli.app import app
from deploy.media.pictures.decoding import decode, save
from tests.site.shop import BLUE, GREEN, RED, picture
from tests.tiny_models import colour_classifier, colour_segmenter, flat, node, tiny_model

ODD = "=1+1 <b>'猫"


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def invoke(*arguments):
    run = CliRunner().invoke(app, [*map(str, arguments), "--precision", "f32"])
    assert not run.exception, repr(run.exception)
    return run.stdout


def report(model, *options):
    return invoke("eval", model, "--images", "images", "--report", "report", *options)


def table(name):
    with Path(f"report/{name}.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))[1:]


def suggestion():
    page = Path("report/index.html").read_text("utf-8")
    text = unescape(re.search("<pre>(.*?)</pre>", page, re.DOTALL)[1])
    assert Path("report/thresholds.yml").read_text("utf-8") == f"{text}\n"
    return text


def with_suggestion(model):
    return deploy.export(model, "suggested.onnx", config="report/thresholds.yml")


def test_a_detectors(blocks_onnx):
    model = deploy.export(blocks_onnx, "model.onnx", labels=[ODD, "cart"])
    # Red scores 0.9, and green 0.8. Only red is ever a person here.
    save(Path("images/right.png"), picture({RED: (50, 100), BLUE: (250, 100)}))
    save(Path(f"images/{ODD}.png"), picture({RED: (50, 100), GREEN: (150, 100)}))
    save(Path("images/crowd.png"), picture({GREEN: (150, 100), BLUE: (250, 100)}))
    boxes = [
        (0, 0, 50, 0),
        (0, 1, 250, 0),
        (1, 0, 50, 0),
        (1, 1, 150, 0),
        (1, 1, 280, 0),
        (2, 0, 150, 1),
    ]
    labels = {
        "images": [
            {"id": i, "file_name": f"{x}.png"} for i, x in enumerate(["right", ODD, "crowd"])
        ],
        "categories": [{"id": 0, "name": ODD}, {"id": 1, "name": "cart"}],
        "annotations": [
            {"image_id": image, "category_id": kind, "bbox": [x - 14, 30, 28, 70], "iscrowd": crowd}
            for image, kind, x, crowd in boxes
        ],
    }
    Path("labels.json").write_text(json.dumps(labels))
    report(model, "--annotations", "labels.json")
    assert [row[:9] for row in table("classes")] == [
        [f"'{ODD}", "2", "3", "2", "1", "0", "0.6667", "1.0", "0.5"],
        ["cart", "3", "2", "1", "1", "2", "0.5", "0.3333", "0.5"],
    ]
    assert [row[1:] for row in table("confusion")] == [[*"200"], [*"111"], [*"010"]]
    assert [row[1] for row in table("mistakes")] == ["1 missed, 1 of the wrong class", "1 false"]
    assert [row[2:] for row in table("curves")[:2]] == [["1.0", "1.0"], ["0.6667", "1.0"]]

    page = Path("report/index.html").read_text("utf-8")
    assert "<b>" not in page and "://" not in page
    for name in re.findall(r'(?:src|href)="(?!data:)([^"]+)"', page):
        assert Path("report", name).is_file()
    assert decode("report/mistake-01.jpg").shape == (180, 648, 3)
    blue, green, red = decode("report/mistake-01.jpg").astype(int).transpose(2, 0, 1)
    is_marked = ((red - np.maximum(green, blue))[102:116] > 100).mean(0) > 0.3  # under the boxes
    assert is_marked[[50, 150, 280, 328 + 50, 328 + 150]].tolist() == [0, 1, 1, 0, 1]

    assert suggestion() == "threshold: 0.5"  # three pictures are no reason to move it
    report(model, "--annotations", "labels.json", "--threshold", 0.95)
    assert [row[2] for row in table("classes")] == ["0", "0"]


def test_the_page_narrows_to_a_class_and_keeps_names_in_sight_on_a_phone(blocks_onnx):
    """The cart's one mistake is not among the worst pictures."""
    playwright = pytest.importorskip("playwright.sync_api")
    for i in range(26):
        feet = {RED: (50, 100), GREEN: (150, 100)} if i else {BLUE: (150, 100)}
        save(Path(f"images/{i}.png"), picture(feet))
        Path(f"images/{i}.txt").write_text("0 .781 .361 .088 .389" * bool(i))
    report(blocks_onnx, "--annotations", "images")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 360, "height": 740})
        page.goto(Path("report/index.html").absolute().as_uri())
        captions = page.locator("figure:visible:has(img) figcaption")
        assert captions.count() == 24
        page.select_option("select", label="cart")
        assert captions.all_inner_texts() == ["images/0.png: 1 false"]
        name = page.locator("tr[data-of]:visible td:first-child")
        assert name.all_inner_texts() == ["cart"]
        assert name.evaluate(
            "x => { x.closest('div').scrollLeft = 999; return x.closest('div').scrollLeft }"
        )
        assert name.bounding_box()["x"] >= 0
        assert page.evaluate("document.documentElement.scrollWidth") <= 360


@pytest.mark.parametrize("name", [ODD, "*"])
def test_export_takes_the_suggested_thresholds(name, blocks_onnx):
    """Green, at 0.8, is never a person, and the cart, at 0.6, is always right."""
    model = deploy.export(blocks_onnx, "model.onnx", labels=[name, "cart"])
    for i in range(12):
        save(
            Path(f"images/{i}.png"), picture({RED: (50, 100), GREEN: (150, 100), BLUE: (250, 100)})
        )
        Path(f"images/{i}.txt").write_text("0 .156 .361 .088 .389\n1 .781 .361 .088 .389")
    report(model, "--annotations", "images")
    found = json.loads(invoke("predict", with_suggestion(model), "images/0.png"))["results"]
    assert [x["score"] for x in found] == [0.9, 0.6]


def test_a_classifier_that_decides_by_one_threshold_is_given_one(tmp_path):
    """Faint red and blue are truly green, which is the answer below the threshold."""
    model = colour_classifier(tmp_path / "model")
    file = onnx.load(model)
    (entry,) = (x for x in file.metadata_props if x.key == "deploy.card")
    card = json.loads(entry.value)
    card["readout"] |= {"fallback_class": 1, "threshold": 0.5}
    entry.value = json.dumps(card)
    onnx.save(file, model)
    colours = {
        "red/": (200, 0, 0),
        "blue/": (0, 0, 200),
        "green/r": (60, 0, 0),
        "green/b": (0, 0, 60),
    }
    for name, colour in colours.items():
        for i in range(4):
            save(Path(f"images/{name}{i}.png"), flat(*colour))
    report(model)
    for line in invoke("predict", with_suggestion(model), "images").splitlines():
        record = json.loads(line)
        assert [x["label"] for x in record["results"]] == [Path(record["source"]).parent.name]


def test_a_classifiers_which_shows_no_idle_top_5(tmp_path):
    for name, colour in {"red/a": (90, 0, 0), "red/b": (0, 90, 0), "blue/a": (0, 0, 90)}.items():
        save(Path(f"images/{name}.png"), flat(*colour))
    Path("report").mkdir()
    Path("report/mistake-02.jpg").touch()
    printed = report(model := colour_classifier(tmp_path / "model"))
    assert [row[1:] for row in table("confusion")] == [[*"110"], [*"000"], [*"001"]]
    assert table("mistakes") == [["images/red/b.png", "red taken for green, at 0.75"]]
    assert [path.name for path in Path("report").glob("*.jpg")] == ["mistake-01.jpg"]
    assert "top5" not in printed + Path("report/index.html").read_text("utf-8")
    assert json.loads(report(model, "--json"))["top5"] == 1


def test_a_segmenters(tmp_path):
    save(Path("images/a.png"), np.vstack([flat(9, 0, 0, (4, 8)), flat(0, 9, 0, (4, 8))]))
    Path("masks").mkdir()
    Image.fromarray(np.uint8([[0] * 8] * 2 + [[1] * 8] * 5 + [[255] * 8])).save("masks/a.png")
    report(colour_segmenter(tmp_path / "model"), "--annotations", "masks")
    assert table("confusion") == [["red", "16", "0"], ["green", "16", "24"]]
    assert table("mistakes") == [["images/a.png", "28.6% of the pixels are wrong"]]


def test_a_pose_estimators_shows_swapped_joints(tmp_path):
    pixels = np.zeros((200, 200, 3), np.uint8)
    joints = [(80, 70), (120, 100), (90, 130)]
    for colour, (x, y) in zip((RED, GREEN, BLUE), joints, strict=True):
        pixels[y - 2 : y + 3, x - 2 : x + 3, colour] = 255
    save(Path("images/a.png"), pixels)
    person = {"image_id": 1, "category_id": 1, "bbox": [60, 50, 80, 100]}
    person["keypoints"] = [*joints[0], 2, *joints[2], 2, *joints[1], 2]
    labels = {"images": [{"id": 1, "file_name": "a.png"}], "annotations": [person]}
    Path("labels.json").write_text(json.dumps(labels | {"categories": [{"id": 1, "name": "a"}]}))
    model = tiny_model(tmp_path / "m", [node("Relu", ["x"], ["y"])], size=(64, 48), task="pose")
    report(model, "--annotations", "labels.json")
    assert [row[1:] for row in table("confusion")] == [[*"100"], [*"001"], [*"010"]]
    assert Path("report/mistake-01.jpg").is_file()
    assert suggestion() == "threshold: 0.5"

    # 11 pixels off is near enough for a hip, and too far for an eye.
    person["keypoints"] = [n for x, y in joints for n in (x + 11, y, 2)]
    category = {"id": 1, "name": "a", "keypoints": ["LEye", "right_hip", "tail"]}
    Path("labels.json").write_text(json.dumps(labels | {"categories": [category]}))
    report(model, "--annotations", "labels.json")
    right = {row[0]: row[3] for row in table("classes")}
    assert right == {"LEye": "0", "right_hip": "1", "tail": "1"}
