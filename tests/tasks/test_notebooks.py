"""Results as Python users meet them: printed, in a notebook, and in other packages."""

import cv2
import numpy as np
import pytest

import deploy
from deploy.media.pictures.decoding import decode, save
from deploy.support.extras import hidden
from tests.helpers import run_python
from tests.site.shop import BLUE, GREEN, RED, clip, passing, picture
from tests.tiny_models import colour_classifier, colour_segmenter, flat, node, tiny_model

SHOP = picture({RED: (60, 120), GREEN: (160, 120), BLUE: (260, 170)})


@pytest.fixture(scope="module")
def detector(blocks_onnx):
    return deploy.Detector(blocks_onnx)


def test_each_result_prints_as_one_line(detector, tmp_path):
    relu, red = [node("Relu", ["x"], ["y"])], flat(200, 0, 0)
    embedder = colour_classifier(tmp_path / "e", task="embedding")
    results = [
        detector.predict(SHOP),
        detector.predict(SHOP, 1),
        deploy.load(colour_classifier(tmp_path / "c", labels=["a\nb", "c", "d"])).predict(red),
        deploy.load(colour_segmenter(tmp_path / "s")).predict(red),
        deploy.load(embedder).predict(red),
        deploy.Network(embedder).predict(red),
        deploy.load(tiny_model(tmp_path / "p", relu, task="pose")).predict(red),
    ]
    assert list(map(repr, results)) == [
        "Detections(3 objects: 2 person, 1 cart)",
        "Detections(no objects)",
        "Classes(a b 0.96, c 0.02, d 0.02)",
        "Mask(8×8: red 100.0%)",
        "Embedding(3 values)",
        "Outputs(y [1, 3])",
        "Keypoints(1 object with 3 keypoints)",
    ]
    assert [len(x.to_pandas()) for x in results] == [3, 0, 3, 1, 1, 1, 1]
    assert [x._repr_html_() is None for x in results] == [True] * 4 + [False] * 2 + [True]


def test_a_notebook_gets_the_drawing_or_else_a_table(detector, tmp_path):
    save(path := tmp_path / "shop.png", SHOP)
    for found in (*detector.predict([path, SHOP]), *detector.stream(path)):
        assert np.array_equal(decode(found[:2]._repr_png_()), found[:2].draw(SHOP))
        assert found._repr_html_() is None
    found = deploy.Detections.joined([detector.predict(SHOP.copy())] * 4)
    found.names[0] = "<b>"
    table = found._repr_html_()
    assert found._repr_png_() is None and table.count("<tr>") == 12 and "and 2 more" in table
    assert "<b>" not in table and "<th>x1</th>" in table


def test_pandas_and_supervision(detector):
    found = deploy.Tracker().update(detector.predict(SHOP))
    table, theirs = found.to_pandas(), found.to_supervision()
    assert list(table) == ["label", "class_id", "score", "x1", "y1", "x2", "y2", "track"]
    assert list(found[:0].to_pandas()) == list(table)[:-1]
    assert np.array_equal(table[["x1", "y1", "x2", "y2"]], theirs.xyxy)
    assert theirs["class_name"].tolist() == table.label.tolist() == found.names
    assert theirs.tracker_id.tolist() == [1, 2, 3] and not len(found[:0].to_supervision())
    assert deploy.Mask(np.eye(3, dtype=np.uint8)).regions().to_supervision().area.tolist() == [3]
    with hidden("pandas"), pytest.raises(deploy.DeployError, match="pip install pandas"):
        found.to_pandas()


def test_they_are_imported_only_when_called():
    code = "import sys, deploy; deploy.Mask; print({'pandas', 'supervision'} & {*sys.modules})"
    assert run_python("-c", code).stdout == "set()\n"


def test_a_stream_goes_on_past_broken_files(detector, tmp_path):
    for name in ("a.png", "d.png"):
        cv2.imwrite(str(tmp_path / name), SHOP)
    for name in ("b.jpg", "c.mp4"):
        (tmp_path / name).write_text("broken")
    clip(tmp_path / "e.avi", passing(2))
    chain = deploy.Chain(detector, deploy.load(colour_classifier(tmp_path / ".hidden")))
    for streaming in (detector, chain):
        met = []
        for found in streaming.stream([tmp_path, "missing.png"], on_error=met.append):
            met.append(found.frame.index)
        assert [x for x in met if isinstance(x, int)] == [0, 3, 0, 1]
        for place, name in ((1, "b.jpg"), (2, "c.mp4"), (6, "missing.png")):
            assert isinstance(met[place], deploy.InputError) and name in str(met[place])
    with pytest.raises(deploy.InputError, match=r"b\.jpg"):
        list(detector.stream(tmp_path))
