"""Each layout, on a picture of 64×128 and a canvas of 64×64."""

import json

import numpy as np
import onnx
import pytest

import deploy
from deploy.evaluation.verify import verify
from tests.foreign.constant import (
    PICTURE,
    SIDE,
    assert_finds,
    candidates,
    export,
    finished,
    found_by,
    raw,
    source,
    ultralytics,
)

CENTRED, CORNERS = [32, 32, 20, 10], [22, 27, 42, 37]
LETTERBOXED, STRETCHED, PADDED = [44, 22, 84, 42], [44, 27, 84, 37], [44, 54, 84, 64]
SHARES = np.divide(CENTRED, SIDE).tolist()
RFDETR = {"task": "detect", "means": [0.5] * 3, "stds": [0.25] * 3, "class_names": ["a", "b"]}


def queries(*scores):
    return candidates([*SHARES, *scores], scale=1 / SIDE)[None]


def logits():
    values = np.full((1, 84, 3), -5.0)
    values[0, 0, 1:] = np.log(9), 7  # the last column is no class
    return values


def yolox(is_decoded):
    table = candidates([*CENTRED, 1, 0.6, 0.9], [33, 32, 20, 10, 1, 0.8, 0])
    if not is_decoded:
        table[:, :4] = np.random.default_rng(0).uniform(-0.5, 2.5, (84, 4))
        table[[0, 1, 64 + 6], 4:] = [0, 0, 0], [0, 0, 0], [1, 0.6, 0.9]
        table[64 + 6, :4] = 0, 1, np.log(20 / 16), np.log(10 / 16)  # column 2 of row 1, stride 16
    return table[None]


# The outputs, the metadata, the config, and where the one object lies.
DETECTORS = {
    "raw": ({"y": raw([*CENTRED, 0.55, 0.9])}, ultralytics("detect"), None, LETTERBOXED),
    "finished": ({"y": finished([*CORNERS, 0.9, 1])}, ultralytics("detect"), None, LETTERBOXED),
    "RT-DETR": (
        {"y": finished([*SHARES, 0.9, 1])},
        ultralytics("detect", head="RTDETRDecoder"),
        "yolov8",
        STRETCHED,
    ),
    "RT-DETR with scores": (
        {"y": queries(0.1, 0.9, 0.2)},
        ultralytics("detect", "abc"),
        "yolov8",
        STRETCHED,
    ),
    "RF-DETR": (
        {"dets": queries(), "labels": logits()},
        {"rfdetr_inference": json.dumps(RFDETR)},
        None,
        STRETCHED,
    ),
    "bare RF-DETR": ({"dets": queries(), "labels": logits()}, {}, "rfdetr", STRETCHED),
    "YOLOX": ({"y": yolox(False)}, {}, "yolox", PADDED),
    "decoded YOLOX": ({"y": yolox(True)}, {}, "yolox", PADDED),
    "YOLOv7": (
        {"y": [[0, *CORNERS, 1, 0.9], [0, *CORNERS, 0, 0.1]]},
        {},
        "yolov7_rows",
        LETTERBOXED,
    ),
    "YOLO-NAS": (
        {"y": [[0, *CORNERS, 0.9, 1], [0, *CORNERS, 0.1, 0]]},
        {},
        "yolonas_rows",
        LETTERBOXED,
    ),
    "SSD": (
        {"y": [[[[0, 1, 0.9, *np.divide(CORNERS, SIDE)], [-1, 0, 0.9, 0, 0, 1, 1]]]]},
        {},
        "ssd_rows",
        STRETCHED,
    ),
}


@pytest.mark.parametrize("kind", DETECTORS)
def test_one_box_of_its_best_class(kind, tmp_path):
    outputs, metadata, config, box = DETECTORS[kind]
    (labels := tmp_path / "labels.txt").write_text("a\nb\n")
    theirs = source(tmp_path, outputs, **metadata)
    ours = export(theirs, config, labels=None if metadata else labels)
    assert_finds(found_by(ours), ("b", 0.9, *box))
    result = verify(ours, theirs)
    assert result.passed and "Same as ONNX Runtime" in result.lines[-1], result.lines
    assert "boxes matched" in result.lines[1]


@pytest.mark.parametrize("is_raw", [True, False])
@pytest.mark.parametrize("values", [2, 3])
def test_keypoints(is_raw, values, tmp_path):
    joints = np.array([[24, 28, 0.8], [40, 70, 0.3]])[:, :values].ravel()
    table = raw([*CENTRED, 0.9, *joints]) if is_raw else finished([*CORNERS, 0.9, 0, *joints])
    metadata = ultralytics("pose", "a", kpt_shape=[2, values])
    assert_finds(
        found := found_by(export(source(tmp_path, {"y": table}, **metadata))),
        ("a", 0.9, *LETTERBOXED),
    )
    scores = (0.8, 0.3) if values == 3 else (1, 1)
    np.testing.assert_allclose(found.keypoints, [[[48, 24, scores[0]], [80, 64, scores[1]]]])


@pytest.mark.parametrize("is_raw", [True, False])
def test_rotated_boxes(is_raw, tmp_path):
    turn = np.arctan2(3, 4)
    # The second would be suppressed if it were upright, and the third is.
    rows = [[*CENTRED, 0.9, turn], [*CENTRED, 0.8, turn + np.pi / 2], [33, 32, 20, 10, 0.7, turn]]
    table = raw(*rows) if is_raw else finished(*([*x[:5], 0, x[5]] for x in rows[:2]))
    found = found_by(export(source(tmp_path, {"y": table}, **ultralytics("obb", "a"))))
    assert_finds(found, ("a", 0.9, 42, 12, 86, 52), ("a", 0.8, 44, 10, 84, 54))
    corners = sorted(found.corners[0].round(3).tolist())
    assert corners == [[42, 28], [54, 12], [74, 52], [86, 36]]


@pytest.mark.parametrize("is_raw", [True, False])
def test_masks_are_weighted_prototypes_cut_to_the_box(is_raw, tmp_path):
    prototypes = np.ones((1, 2, 16, 16))
    prototypes[0, 1, :, 8:] = -1
    # All of the second one's mask is below 0, which drops it.
    table = raw([*CENTRED, 0.9, 0, 1], [10, 30, 8, 8, 0.8, -1, 0])
    table = table if is_raw else finished([*CORNERS, 0.9, 0, 0, 1], [6, 26, 14, 34, 0.8, 0, -1, 0])
    outputs = {"y": table, "prototypes": prototypes}
    found = found_by(export(source(tmp_path, outputs, **ultralytics("segment", "a"))))
    assert_finds(found, ("a", 0.9, *LETTERBOXED))
    expected = np.zeros((1, 64, 128), bool)
    expected[0, 22:42, 44:64] = True
    assert np.array_equal(found.mask, expected)


def test_rfdetrs_masks(tmp_path):
    masks = np.full((1, 84, 16, 16), -1.0)
    masks[0, 0, :8] = 1
    outputs = {"dets": queries(), "labels": logits(), "masks": masks}
    told = json.dumps(RFDETR | {"task": "segment"})
    (mask,) = found_by(export(source(tmp_path, outputs, rfdetr_inference=told))).mask
    assert mask[:32].all() and not mask[32:].any()


def test_picodet_without_its_decoding(tmp_path):
    scores, reach = (
        [np.zeros((1, n, 2)) for n in (64, 16)],
        [np.zeros((1, n, 32)) for n in (64, 16)],
    )
    scores[1][0, 6, 1] = 0.9  # the cell whose middle is at 40, 24
    reach[1][0, 6, [1, 8 + 0, 8 + 1, 16 + 1, 24 + 2]] = 50  # 1, 0.5, 1 and 2 strides from it
    outputs = dict(zip("abcd", scores + reach, strict=True))
    config = {"arch": "PicoDet", "label_list": ["a", "b"], "fpn_stride": [8, 16]}
    config["Preprocess"] = [
        {"type": "Resize", "target_size": [64, 64], "keep_ratio": False, "interp": 2},
        {"type": "Permute"},
    ]
    assert_finds(found_by(export(source(tmp_path, outputs), config)), ("b", 0.9, 48, 16, 112, 56))


@pytest.mark.parametrize("order", [[[1], [0]], [[3, 4], [3, 5]]])
def test_a_pages_regions_come_in_reading_order(order, tmp_path):
    rows = [[0, 0.9, 10, 30, 50, 50, *order[0]], [1, 0.6, 10, 5, 50, 20, *order[1]]]
    config = {"Global": {"model_name": f"PP-DocLayoutV{4 - len(order[0])}"}, "arch": "DETR"}
    config |= {"label_list": ["text", "title"], "Preprocess": [
        {"type": "Resize", "target_size": [64, 64], "keep_ratio": False, "interp": 2},
        {"type": "Permute"},
    ]}  # fmt: skip
    theirs = source(tmp_path, {"rows": rows}, ("im_shape", "scale_factor"))
    found = found_by(export(theirs, config))
    assert_finds(found, ("title", 0.6, 20, 5, 100, 20), ("text", 0.9, 20, 30, 100, 50))


@pytest.mark.parametrize(
    ("metadata", "config"),
    [(ultralytics("classify", ["up", "down"]), None), ({"character": "up\ndown\n"}, "imagenet")],
)
def test_a_classifier_has_the_names_in_its_file(metadata, config, tmp_path):
    found = found_by(export(source(tmp_path, {"y": np.log([[1, 3]])}, **metadata), config))
    assert found.names == ["down", "up"] and found.confidence == pytest.approx([0.75, 0.25])


def test_the_users_config_comes_before_the_files(tmp_path):
    theirs = source(tmp_path, {"y": raw([*CENTRED, 0, 0.9])}, **ultralytics("detect"))
    assert_finds(found_by(export(theirs, {"labels": ["x", "y"]})), ("y", 0.9, *LETTERBOXED))
    assert_finds(found_by(ours := export(theirs, {"fit": "stretch"})), ("b", 0.9, *STRETCHED))
    assert "MISMATCH with the metadata in theirs.onnx" in verify(ours, theirs).lines[-1]


def test_a_stored_file_of_card_2_gives_the_best_class_alone(tmp_path):
    theirs = source(tmp_path, {"y": raw([*CENTRED, 0.55, 0.9])})
    model = onnx.load(ours := export(theirs, {"labels": ["a", "b"], "outputs": "yolov8"}))
    (entry,) = (x for x in model.metadata_props if x.key == "deploy.card")
    card = json.loads(entry.value) | {"version": 2}
    del card["stages"][-1]["layout"]["best_class_only"]
    entry.value = json.dumps(card)
    onnx.save(model, ours)
    assert found_by(ours).names == ["b"]


def angles():
    table = raw([*CENTRED, 0.9, 0.1])
    table[0, 5, 1:] = np.random.default_rng(0).uniform(0.02, 0.95, 83)
    return table


@pytest.mark.parametrize(
    ("table", "config", "readings"),
    [
        (angles(), "yolov8", {"yolov8", "yolov8_obb"}),
        ([[0, *CORNERS, 1, 0.9], [0, *CORNERS, 0, 0.1]], {"task": "detection"}, {"yolov7_rows"}),
        (finished([*SHARES, 0.9, 1]), "yolov8", {"rtdetr"}),
        (yolox(False), "yolov5", {"yolox"}),
    ],
)
def test_a_guess_is_refused_with_lines_that_work(table, config, readings, tmp_path):
    theirs = source(tmp_path, {"y": table})
    with pytest.raises(deploy.ConfigError, match="does not say how to read") as refusal:
        export(theirs, config)
    assert {line.split()[1] for line in str(refusal.value).splitlines()[1:]} == readings
    for name in readings:
        assert len(found_by(export(theirs, {"outputs": name})))


def test_a_config_states_the_keypoints_of_a_bare_file(tmp_path):
    theirs = source(tmp_path, {"y": raw([*CENTRED, 0, 0.9, 24, 28, 40, 36])})
    config = {"fit": "letterbox", "outputs": "yolov8_pose", "keypoints": [2, 2]}
    assert_finds(found := found_by(export(theirs, config)), ("1", 0.9, *LETTERBOXED))
    assert found.keypoints.tolist() == [[[48, 24, 1], [80, 40, 1]]]


def test_a_named_layout_is_checked(tmp_path):
    theirs = source(tmp_path, {"y": raw([*CENTRED, 0.9, 24, 28, 0.8])})
    with pytest.raises(deploy.ConfigError, match=r"(?s)not all from 0 to 1.*outputs: yolov8_pose"):
        export(theirs, {"outputs": "yolov8"})


@pytest.mark.parametrize(
    ("metadata", "cause"),
    [
        (ultralytics("depth"), "task depth is not supported"),
        (ultralytics("detect", imgsz="[64"), "imgsz"),
        (ultralytics("segment"), "not what its metadata says"),
    ],
)
def test_metadata_that_cannot_be_obeyed_stops_predicting(metadata, cause, tmp_path):
    ours = export(source(tmp_path, {"y": raw([*CENTRED, 0, 0.9])}, **metadata))
    with pytest.raises(deploy.ModelError, match=cause):
        deploy.load(ours).predict(PICTURE)
