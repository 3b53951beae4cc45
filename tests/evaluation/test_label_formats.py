"""YOLO's text, LabelMe's JSON and PaddleClas's lists, as Windows and editors save them."""

import json
from pathlib import Path

import numpy as np
import pytest

import deploy
from deploy.evaluation.evaluate import evaluate, metric_for
from deploy.media.pictures.decoding import save
from tests.site.shop import BLUE, RED, picture
from tests.tiny_models import colour_classifier, colour_segmenter, flat

SAVED = pytest.mark.parametrize("how", [("utf-8", None, "\n"), ("utf-8-sig", None, "\r\n")])
PERSON, CART = [[36, 30], [64, 100]], [[236, 30], [264, 30], [264, 100], [236, 100]]


@pytest.fixture(autouse=True)
def folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(Path("images/街 1.png"), picture({RED: (50, 100), BLUE: (250, 100)}))
    Path("labels").mkdir()


@pytest.fixture(scope="module")
def detector(blocks_onnx):
    return deploy.load(blocks_onnx, precision="f32")


def accuracy(predictor, annotations="labels"):
    return evaluate(predictor, metric_for(predictor, Path("images"), Path(annotations)))


def yolo(person, cart):
    corners = " ".join(map(str, (np.array(CART) / (320, 180)).ravel()))
    return f"{person}\t0.15625 0.361111  0.0875 0.388889 \n\n{cart} {corners}"


@SAVED
def test_yolo(how, detector):
    Path("labels/街 1.txt").write_text(yolo(0, "1.0"), *how)
    assert accuracy(detector).overall["AP"] == pytest.approx(1)
    Path("labels/classes.txt").write_text("cart\nperson\n", *how)
    assert accuracy(detector).overall["AP"] == 0
    Path("labels/街 1.txt").write_text(yolo(1, 0), *how)
    assert accuracy(detector).overall["AP"] == pytest.approx(1)
    save(Path("images/empty.png"), picture({RED: (50, 100)}))  # without a file, it holds nothing
    assert accuracy(detector).overall["AP"] < 0.8


def labelme(*shapes, size=(320, 180)):
    listed = [
        dict(zip(("label", "shape_type", "points", "group_id"), x, strict=False)) for x in shapes
    ]
    page = {
        "shapes": listed,
        "imageWidth": size[0],
        "imageHeight": size[1],
        "imagePath": "..\\a.png",
    }
    return json.dumps(page, indent=2, ensure_ascii=False)


@SAVED
def test_labelme_boxes(how, detector):
    halves = [("cart", "polygon", [CART[0], CART[i], CART[2]], 7) for i in (1, 3)]
    Path("images/街 1.json").write_text(
        labelme(("Person ", "rectangle", PERSON[::-1]), *halves), *how
    )
    assert accuracy(detector, "images").overall["AP"] == pytest.approx(1)


def test_labelme_pixels(tmp_path):
    Path("images/街 1.png").unlink()
    save(Path("images/a.png"), np.hstack([flat(9, 0, 0, (8, 4)), flat(0, 9, 0, (8, 4))]))
    shapes = [
        ("green", "rectangle", [[2, 0], [7, 7]]),
        ("__ignore__", "rectangle", [[2, 0], [2, 7]]),
    ]
    Path("images/a.json").write_text(labelme(*shapes, size=(8, 8)))
    found = accuracy(deploy.load(colour_segmenter(tmp_path / "model")), "images")
    assert found.by_class == {"red": {"IoU": 2 / 3}, "green": {"IoU": 4 / 5}}


@pytest.mark.parametrize(
    ("suffix", "text", "cause"),
    [
        ("txt", "0 0,5 0,5 0,1 0,1", "line 1: it has commas"),
        ("txt", "\n0 50 65 28 70", "line 2: .*not pixels"),
        ("txt", "2 .5 .5 .1 .1", "the class is 2, but the labels have 2 classes"),
        ("txt", "0 .5 .5 .1 .1 .9", "give a class, and then"),
        ("txt", "person .5 .5 .1 .1", "line 1: .*'person'"),
        ("txt", "0 .5 nan .1 .1", "shares of the picture"),
        ("txt", "0 .5 .5 .1 .1".encode("utf-16"), "not UTF-8"),
        ("json", labelme(("人", "rectangle", PERSON)).encode("gbk"), "not UTF-8"),
        ("json", labelme(("person", "line", PERSON)), "'person' is a line"),
        ("json", labelme(("person", "rectangle", PERSON), size=(180, 320)), "was turned"),
        ("json", "{}", "not LabelMe's JSON: shapes"),
        ("csv", "", "no picture in images has a label file"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_is_ambiguous_names_its_cause(suffix, text, cause, detector):
    Path(f"labels/街 1.{suffix}").write_bytes(text if isinstance(text, bytes) else text.encode())
    with pytest.raises(deploy.DeployError, match=cause):
        accuracy(detector)


@SAVED
def test_a_paddleclas_list(how, tmp_path):
    classifier = deploy.load(colour_classifier(tmp_path / "model"))
    for name, colour in {"a/my red": (90, 0, 0), "b": (0, 90, 0)}.items():
        save(Path(f"images/{name}.png"), flat(*colour))
    Path("list.txt").write_text("images\\a\\my red.png 0 \n\n./b.png\t2\n", *how)
    found = accuracy(classifier, "list.txt")
    assert {name: x["top1"] for name, x in found.by_class.items()} == {"red": 1, "blue": 0}
    for text, cause in {
        "b.png 0,1,0": "line 1: .*its one class",
        "b.png 3": "has 3 classes",
        "b.png 0\nb.png 1": "line 2: .*another class",
        "c.png 0": "not in images",
        "": "lists no pictures",
    }.items():
        Path("list.txt").write_text(text, *how)
        with pytest.raises(deploy.InputError, match=cause):
            accuracy(classifier, "list.txt")
