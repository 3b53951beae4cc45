"""Rotated boxes against their labels, in each format that holds them."""

import csv
import json
from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from pycocotools import mask as coder

import deploy
from deploy.evaluation.evaluate import analysis_for, evaluate, metric_for
from deploy.evaluation.metrics.detection import BoxMetric
from deploy.evaluation.report import write_report
from deploy.evaluation.verify.tasks import criteria_of
from deploy.geometry import polygons
from deploy.media.pictures.decoding import save
from deploy.quantization.quantize import quantize
from tests.tiny_models import flat, node

SIDE, NAME = 200, "cargo ship"


def ship(angle, length=120, centre=(100, 100)):
    return cv2.boxPoints((centre, (length, 30), angle))


def detections(*ships):
    corners, count = np.float32(ships).reshape(-1, 4, 2), len(ships)
    columns = np.linspace(0.9, 0.6, count, dtype="f"), np.zeros(count, int), [NAME] * count
    return deploy.Detections(polygons.bounds(corners.reshape(-1, 8)), *columns, corners=corners)


def numbers(points):
    return " ".join(f"{x:.6f}" for x in np.ravel(points))


def dota(*ships, ending="cargo-ship 0"):
    lines = ["imagesource:GoogleEarth", "gsd:null", *(f"{numbers(x)} {ending}" for x in ships)]
    Path("labels/a.txt").write_text("\n".join(lines), "utf-8-sig", newline="\r\n")
    return "labels"


def bare_dota(corners):
    """With no heading and no flag, and with its corners out of turn."""
    Path("labels/a.txt").write_text(f"\n{numbers(corners[[0, 2, 1, 3]])}\t{NAME} \n")
    return "labels"


def yolo(corners):
    Path("labels/a.txt").write_text(f"0 {numbers(corners / SIDE)}")
    return "labels"


def labelme(corners):
    shape = {"label": NAME, "shape_type": "polygon", "points": corners.tolist()}
    Path("labels/a.json").write_text(json.dumps({"shapes": [shape]}))
    return "labels"


def coco(corners, outline=lambda x: [x.ravel().tolist()]):
    box = [*corners.min(0).tolist(), *np.ptp(corners, axis=0).tolist()]
    label = {"image_id": 1, "category_id": 1, "bbox": box, "segmentation": outline(corners)}
    whole = {"images": [{"id": 1, "file_name": "a.png"}], "annotations": [label]}
    Path("a.json").write_text(json.dumps(whole | {"categories": [{"id": 1, "name": NAME}]}))
    return "a.json"


def coco_outline(corners):
    """With a corner cut off, so that it has five."""
    cut = 0.9 * corners[0] + 0.1 * corners[[3, 1]]
    return coco(corners, lambda x: [np.vstack([cut, x[1:]]).ravel().tolist()])


def coco_mask(corners):
    (runs,) = coder.frPyObjects([corners.ravel().tolist()], SIDE, SIDE)
    return coco(corners, lambda _: runs | {"counts": runs["counts"].decode()})


def figures(annotations, found):
    return BoxMetric(Path("images"), Path(annotations), [NAME]).score([found]).overall


@pytest.fixture(autouse=True)
def folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(Path("images/a.png"), flat(90, 90, 90, (SIDE, SIDE)))
    Path("labels").mkdir()


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """It sees one ship at 45° in any picture."""
    nodes = [
        node("Conv", ["image", "w"], ["faint"]),
        node("ReduceMean", ["faint"], ["mean"], axes=[2], keepdims=0),
        node("ReduceMean", ["mean"], ["little"], axes=[2]),
        node("Add", ["little", "corners"], ["on_canvas"]),
        node("ReduceMean", ["scale_factor"], ["scale"]),
        node("Div", ["on_canvas", "scale"], ["y"]),
        node("Add", ["little", "sure"], ["scores"]),
    ]
    weights = {
        "w": np.full((1, 3, 1, 1), 1e-6, "f"),
        "corners": ship(45).reshape(1, 1, 8),
        "sure": np.float32([[[0.9]]]),
    }
    folder = tmp_path_factory.mktemp("rotated")
    inputs = [
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)
        for name, shape in {"image": [1, 3, SIDE, SIDE], "scale_factor": [1, 2]}.items()
    ]
    outputs = [onnx.ValueInfoProto(name=name) for name in ("y", "scores")]
    constants = [numpy_helper.from_array(x, name) for name, x in weights.items()]
    graph = helper.make_graph(nodes, "ships", inputs, outputs, constants)
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)]), folder / "a.onnx"
    )
    (config := folder / "a.yml").write_text(f"task: detection\nscale: 1\nlabels: [{NAME}]")
    return deploy.export(folder / "a.onnx", folder / "b.onnx", config=config)


@pytest.mark.parametrize("write", [dota, bare_dota, yolo, labelme, coco, coco_outline, coco_mask])
def test_ap_is_by_rotated_iou(write):
    labels = write(ship(45))
    assert figures(labels, detections(ship(-45)))["AP50"] == 0  # in the same upright box
    assert figures(labels, detections())["AP"] == 0
    # An IoU of 0.74 passes five of COCO's ten steps.
    assert figures(labels, detections(ship(45, 120 * 0.74)))["AP"] == pytest.approx(0.5)
    assert figures(labels, detections(ship(-45), ship(45)))["AP75"] == pytest.approx(0.5)


def test_a_size_is_the_rotated_boxs_own():
    found = figures(coco(ship(45)), detections(ship(45)))
    assert (found["AP_medium"], found["AP_large"]) == (pytest.approx(1), None)


def test_difficult_objects_are_neither_hits_nor_misses():
    Path("labels/a.txt").write_text(f"{numbers(ship(45))} 0 0\n{numbers(ship(-45))} 0 1")
    assert figures("labels", detections(ship(45)))["AP"] == pytest.approx(1)
    assert figures("labels", detections(ship(-45), ship(45)))["AP"] == pytest.approx(1)


def test_more_than_a_hundred_objects_count():
    fleet = [cv2.boxPoints(((x * 16, y * 16), (12, 4), 30)) for x, y in np.ndindex(12, 12)]
    assert figures(dota(*fleet), detections(*fleet))["AP"] == pytest.approx(1)


def test_upright_labels_judge_the_upright_boxes_and_say_so(caplog):
    assert figures(coco(ship(45), lambda _: []), detections(ship(-45)))["AP"] == pytest.approx(1)
    assert "angles are not judged" in caplog.text


def test_an_upright_detector_reads_dota_too():
    found = detections(ship(45))
    found.corners = None
    assert figures(dota(ship(45)), found)["AP"] == pytest.approx(1)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("1 2 3 4 5 6 ship 0", "line 2: give x and y of four corners"),
        ("1,5 2 3 4 5 6 7 8 ship 0", "line 2: it has commas"),
        ("nan 2 3 4 5 6 7 8 ship 0", "line 2: a corner is not a number"),
    ],
)
def test_bad_dota_names_its_line(line, cause):
    Path("labels/a.txt").write_text(f"gsd:0.1\n{line}")
    with pytest.raises(deploy.InputError, match=cause):
        figures("labels", detections())


def test_agreement_with_the_float_model_heeds_the_angle():
    agreement = criteria_of("detection").mean_agreement
    assert agreement([detections(ship(45))], [detections(ship(-45))]) == pytest.approx(1 / 7)


@pytest.mark.parametrize(("angle", "right"), [(45, "1"), (-45, "0")])
def test_the_report_matches_and_draws_by_the_corners(angle, right, model):
    predictor = deploy.load(model, precision="f32")
    metric = metric_for(predictor, Path("images"), Path(dota(ship(angle))))
    analysis = analysis_for(predictor, metric)
    page = write_report(Path("report"), "m", evaluate(predictor, metric, analysis), analysis)
    assert "rotated IoU" in page.read_text("utf-8")
    (row,) = csv.DictReader(Path("report/classes.csv").read_text("utf-8-sig").splitlines())
    assert row["right"] == right
    drawn, (x, y) = analysis.drawings(metric.pictures[0])[0], ship(angle)[2:].mean(0).astype(int)
    assert (drawn[y, x] != 90).any()


def test_quantising_is_judged_by_rotated_iou(model):
    save(Path("scene/b.png"), flat(9, 90, 200, (SIDE, SIDE)))
    labels = Path(dota(ship(45, 120 * 0.74)))
    report = quantize(model, Path("scene"), Path("q.xml"), labels, judge_images=Path("images"))
    assert report.accuracy == pytest.approx((0.5, 0.5))
