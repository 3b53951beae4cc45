import json

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

import deploy
from deploy.cli.app import app
from deploy.evaluation.evaluate import evaluate, metric_for
from deploy.evaluation.labels.matching import match_categories
from deploy.evaluation.metrics.detection import BoxMetric
from deploy.media.pictures.decoding import save
from tests.tiny_models import colour_classifier, colour_segmenter, flat, node, tiny_model


def accuracy(model, images, annotations=None):
    predictor = deploy.load(model, precision="f32")
    return evaluate(predictor, metric_for(predictor, images, annotations))


def test_coco_figures_are_pycocotools_and_paddles(shared, exported, caplog):
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    model, images, labels = (
        exported("trained_yolov3_coco"),
        shared / "coco/val",
        shared / "coco/val.json",
    )
    command = "eval", model, "--images", images, "--annotations", labels, "--json"
    run = CliRunner().invoke(app, [*map(str, command), "--precision", "f32"])
    report = json.loads(run.stdout)
    assert "matched by order" in caplog.text
    assert report["AP"] == pytest.approx(0.2283, abs=0.003)

    ground_truth, detector = (
        COCO(str(labels)),
        deploy.Detector(model, threshold=0, precision="f32", hint="throughput"),
    )
    categories = sorted(ground_truth.cats)
    found = [
        {"image_id": number, "category_id": categories[c], "score": s, "bbox": [x, y, u - x, v - y]}
        for number, image in ground_truth.imgs.items()
        for result in [detector.predict(images / image["file_name"])]
        for (x, y, u, v), s, c in zip(
            result.xyxy.tolist(), result.confidence.tolist(), result.class_id, strict=True
        )
    ]
    theirs = COCOeval(ground_truth, ground_truth.loadRes(found), "bbox")
    theirs.evaluate(), theirs.accumulate(), theirs.summarize()
    assert list(report.values())[:6] == pytest.approx(theirs.stats[:6], abs=1e-5)


@pytest.fixture
def labelled(demo_onnx, scene, tmp_path):
    """The scene in a folder, and the detector's own boxes as its labels."""
    (tmp_path / "images").mkdir()
    (tmp_path / "images/街 1.JPG").write_bytes(scene.read_bytes())
    return tmp_path / "images", deploy.Detector(demo_onnx, precision="f32").predict(
        scene, 0.8
    ).to_list()


def voc(rows, prolog=""):
    corners = "<bndbox><xmin>{}</xmin><ymin> {} </ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox>"
    objects = (
        f"<object>\n<name> {r['label']} </name>{corners.format(*r['box'])}</object>" for r in rows
    )
    return f"{prolog}<annotation>{''.join(objects)}</annotation>"


def coco(rows, file_name="街 1.JPG"):
    return {
        "images": [{"id": 7, "file_name": file_name}],
        "categories": [
            {"id": 9, "name": "QR code"},
            {"id": 5, "name": "aruco_marker"},
            {"id": 2, "name": "barcode"},
        ],
        "annotations": [
            {"image_id": 7, "category_id": (9, 5, 2)[r["class_id"]], "bbox": [x, y, u - x, v - y]}
            for r in rows
            for x, y, u, v in [r["box"]]
        ],
    }


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_voc_and_coco_as_editors_save_them(encoding, newline, demo_onnx, labelled, tmp_path):
    images, rows = labelled
    (tmp_path / "voc").mkdir()
    (tmp_path / "voc/街 1.XML").write_text(
        voc(rows, '<?xml version="1.0"?>\n'), encoding, newline=newline
    )
    text = json.dumps(coco(rows, "D:\\data\\街 1.JPG"), indent=1, ensure_ascii=False)
    (tmp_path / "coco.json").write_text(text, encoding, newline=newline)
    for annotations in ("voc", "coco.json"):
        assert accuracy(demo_onnx, images, tmp_path / annotations).overall["AP"] == pytest.approx(1)


def test_a_category_that_no_box_has_needs_no_class(demo_onnx, labelled, tmp_path):
    images, rows = labelled
    labels = coco(rows)
    labels["categories"].append({"id": 0, "name": "_background_"})
    (tmp_path / "coco.json").write_text(json.dumps(labels))
    assert accuracy(demo_onnx, images, tmp_path / "coco.json").overall["AP"] == pytest.approx(1)


def test_finding_nothing_scores_zero(demo_onnx, labelled, tmp_path):
    images, rows = labelled
    (tmp_path / "coco.json").write_text(json.dumps(coco(rows)))
    metric = metric_for(deploy.load(demo_onnx), images, tmp_path / "coco.json")
    nothing = deploy.Detections(np.zeros((0, 4)), np.zeros(0), np.zeros(0, int), [])
    assert metric.score([nothing]).overall["AP"] == 0


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.json", "[1, 2", "not COCO JSON"),
        ("a.json", json.dumps(coco([], "other.jpg")), "other.jpg', which is not in"),
        ("a.json", json.dumps(coco([])), "no boxes"),
        ("街 1.xml", "<annotation><object>", "not usable Pascal VOC"),
        ("街 1.xml", voc([{"label": "cat", "box": [1, 2, 3, 4]}]), "no class named 'cat'"),
        ("other.xml", voc([]), "no picture in"),
        ("街 1.xml", "<annotations><image/></annotations>", "not <annotation>"),
        ("街 1.xml", voc([{"label": "", "box": [1, 2, 3, 4]}]), "no name"),
        ("街 1.xml", voc([{"label": "barcode", "box": [1, 2, "nan", 4]}]), "not a number"),
        ("a.json", json.dumps(coco([{"class_id": 0, "box": [5, 5, 1, 9]}])), "bbox.2"),
        ("a.json", json.dumps(coco([])).replace('"id": 5', '"id": 9'), "category id 9 twice"),
        ("a.json", json.dumps(coco([], "x" * 300)), "which is not in"),
        ("a.json", "[" * 100_000, "not COCO JSON"),
    ],
    ids=lambda value: value[:24],
)
def test_bad_annotations_name_the_cause(name, text, message, demo_onnx, labelled, tmp_path):
    (tmp_path / name).write_text(text, "utf-8")
    with pytest.raises(deploy.DeployError, match=message):
        accuracy(demo_onnx, labelled[0], tmp_path / name)


def test_names_come_before_order():
    assert match_categories(["dog", "couch", "Cat"], ["cat", "dog", "sofa"]) == [1, 2, 0]
    assert match_categories(["the\u0301", "cafe\u0301"], ["café", "thé"]) == [1, 0]


@pytest.mark.parametrize(
    ("categories", "is_ordered", "classes"),
    [
        (["car", "motorcycle", "couch"], True, [0, 1, 2]),
        (["车", "摩托", "沙发"], True, [0, 1, 2]),
        (["sofa", "Motor-bike", "car"], False, [2, 1, 0]),
        (["couch", "motorcycle", "car"], True, None),
        (["auto", "couch", "motorcycle"], False, None),
    ],
)
def test_an_order_counts_only_where_it_means_something(categories, is_ordered, classes):
    arguments = categories, ["car", "motor bike", "sofa"], is_ordered
    if classes:
        assert match_categories(*arguments) == classes
    else:
        with pytest.raises(deploy.InputError, match="same order"):
            match_categories(*arguments)


def test_an_object_without_a_mask_does_not_cost_the_others_theirs(tmp_path):
    save(tmp_path / "a.png", flat(0, 0, 0, (40, 40)))
    square = {"bbox": [0, 0, 10, 10], "segmentation": [[0, 0, 10, 0, 10, 10, 0, 10]]}
    labels = {
        "images": [{"id": 1, "file_name": "a.png"}],
        "categories": [{"id": 1, "name": "a"}],
        "annotations": [
            {"image_id": 1, "category_id": 1} | x for x in (square, {"bbox": [20, 20, 10, 10]})
        ],
    }
    (tmp_path / "a.json").write_text(json.dumps(labels))
    masks = np.zeros((2, 40, 40), bool)
    masks[0, 20:24, 20:24] = masks[1, :10, :10] = True
    boxes = np.float32([[20, 20, 30, 30], [0, 0, 10, 10]])
    found = deploy.Detections(boxes, np.float32([0.9, 0.8]), np.zeros(2, int), ["a"] * 2, masks)
    figures = BoxMetric(tmp_path, tmp_path / "a.json", ["a"]).score([found]).overall
    assert (figures["AP"], figures["mask_AP"]) == pytest.approx((1, 1))


def test_white_is_the_second_of_two_classes(tmp_path):
    save(tmp_path / "images/a.png", np.concatenate([flat(9, 0, 0, (4, 8)), flat(0, 9, 0, (4, 8))]))
    save(tmp_path / "masks/a.png", np.uint8([[[0] * 3] * 8] * 2 + [[[255] * 3] * 8] * 6))
    weights = {"w": np.eye(2, 3, dtype="f")[..., None, None]}
    model = tiny_model(tmp_path, [node("Conv", ["x", "w"], ["y"])], weights, task="segmentation")
    found = accuracy(model, tmp_path / "images", tmp_path / "masks")
    assert [x["IoU"] for x in found.by_class.values()] == [2 / 4, 4 / 6]


def test_top_1_from_class_folders(tmp_path):
    for path, colour in {
        "red/a": (9, 0, 0),
        "red/b": (0, 9, 0),
        "blue/a": (0, 0, 9),
        "blue/b": (0, 0, 9),
    }.items():
        save(tmp_path / "images" / f"{path}.png", flat(*colour))
    found = accuracy(colour_classifier(tmp_path), tmp_path / "images")
    assert found.overall == {"top1": 0.75, "top5": 1.0}
    assert found.by_class["red"]["top1"] == 0.5


def test_miou_from_masks(tmp_path):
    save(tmp_path / "images/a.png", np.concatenate([flat(9, 0, 0, (4, 8)), flat(0, 9, 0, (4, 8))]))
    (tmp_path / "masks").mkdir()
    Image.fromarray(np.uint8([[0] * 8] * 2 + [[1] * 8] * 5 + [[255] * 8])).save(
        tmp_path / "masks/a.png"
    )
    found = accuracy(colour_segmenter(tmp_path), tmp_path / "images", tmp_path / "masks")
    assert found.by_class == {"red": {"IoU": 2 / 4}, "green": {"IoU": 3 / 5}}
    assert found.overall == pytest.approx({"mIoU": 0.55, "pixel_accuracy": 5 / 7})
