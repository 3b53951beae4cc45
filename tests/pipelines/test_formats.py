"""`--format csv` and `--format coco`."""

import csv
import io
from pathlib import Path

import numpy as np
import pytest
from pycocotools.coco import COCO
from typer.testing import CliRunner

import deploy
from deploy.cli.app import app
from deploy.evaluation.evaluate import evaluate, metric_for
from deploy.media.pictures.decoding import save
from deploy.pipelines.batch.formats import CocoSet
from tests.site.shop import BLUE, RED, picture
from tests.tiny_models import colour_segmenter

ODD = '=A1,"猫"\n.png'


@pytest.fixture(autouse=True)
def pictures(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in (ODD, "d/sub/a.png"):
        save(Path(name), picture({RED: (50, 100), BLUE: (250, 100)}))
    save(Path("d/empty.png"), picture({}))


def predict(model, form, *arguments):
    return CliRunner().invoke(
        app, ["predict", str(model), "--format", form, "--precision", "f32", *arguments]
    )


def test_csv_has_a_row_for_each_result_and_runs_no_formula(blocks_onnx, tmp_path):
    model = deploy.export(blocks_onnx, "model.onnx", labels=["@person", "cart"])
    run = predict(model, "csv", "d/empty.png", "missing.png", ODD)
    assert run.exit_code == 1
    assert list(csv.reader(io.StringIO(run.stdout))) == [
        ["source", "frame", "label", "class_id", "score", "x1", "y1", "x2", "y2"],
        [f"'{ODD}", "", "'@person", "0", "0.9", "36.0", "30.0", "64.0", "100.0"],
        [f"'{ODD}", "", "cart", "1", "0.6", "236.0", "30.0", "264.0", "100.0"],
    ]
    assert predict(model, "csv", "d/empty.png").stdout == "source,frame,label,class_id,score\n"
    lines = predict(colour_segmenter(tmp_path), "csv", "d/empty.png").stdout.splitlines()
    assert lines == ["source,frame,label,class_id,score,share", "d/empty.png,,red,0,,1.0"]


def test_pycocotools_loads_the_predictors_own_answers(blocks_onnx, tmp_path):
    Path("set.json").write_text(predict(blocks_onnx, "coco", "d").stdout)
    coco, detector = COCO("set.json"), deploy.load(blocks_onnx, precision="f32")
    assert [x["file_name"] for x in coco.imgs.values()] == ["empty.png", "sub/a.png"]
    found, ours = coco.imgToAnns[2], detector.predict("d/sub/a.png")
    assert [coco.cats[x["category_id"]]["name"] for x in found] == ours.names
    assert [[x, y, x + w, y + h] for x, y, w, h in (a["bbox"] for a in found)] == ours.xyxy.tolist()
    accuracy = evaluate(detector, metric_for(detector, Path("d"), Path("set.json")))
    assert accuracy.overall["AP"] == pytest.approx(1)
    assert "holds boxes" in str(predict(colour_segmenter(tmp_path), "coco", "d").exception)


def test_masks_corners_and_joints_are_in_cocos_forms(blocks_onnx):
    mask, one = np.tri(6, 8, dtype=bool)[None], (np.ones(1, "f"), np.zeros(1, int), ["person"])
    box, corners = np.float32([[0, 0, 6, 6]]), np.float32([[[3, 0], [6, 3], [3, 6], [0, 3]]])
    writer = CocoSet(Path("set.json").write_text, deploy.load(blocks_onnx).card, None, False)
    for result in (
        deploy.Detections(box, *one, mask=mask),
        deploy.Detections(box, *one, corners=corners),
        deploy.Keypoints(corners, np.float32([[1, 1, 0, 1]]), *one[1:]),
    ):
        writer.add({"source": "a", "width": 8, "height": 6, "results": result.to_list()})
    writer.flush()
    masked, rotated, posed = (coco := COCO("set.json")).anns.values()
    assert np.array_equal(coco.annToMask(masked), mask[0]) and masked["area"] == mask.sum()
    assert coco.annToMask(rotated)[3, 3] and not coco.annToMask(rotated)[0, 0]
    assert (posed["bbox"], posed["keypoints"][2::3]) == ([0, 0, 6, 6], [2, 2, 1, 2])
