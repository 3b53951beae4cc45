"""Transformers, masks, joints and rotated boxes, against what Paddle and its toolkits recorded."""

import json

import numpy as np
import onnx
import pytest

import deploy
from deploy.backend.model_file import ModelFile
from deploy.backend.runtime.inputs import graph_inputs
from deploy.backend.stages.plan import graphs_of, plan_stages
from deploy.converter.paddle.folder import locate, read_model
from deploy.evaluation.verify import verify
from deploy.evaluation.verify.paddle_runner import PaddleOracle
from deploy.media.canvas import place
from deploy.media.pictures.decoding import decode
from tests.helpers import assert_same_rows, recorded, rows_of
from tests.paddle_programs import compile_openvino, run_onnxruntime

WITHOUT_NMS = ["v2_rtdetr_r18", "v3_rtdetr_r18", "v3_detr_r18", "v3_centernet_r18"]
WITH_MASKS = [
    "v2_mask_rcnn_fpn", "v3_mask_rcnn_fpn", "v3_mask_rtdetr_s", "v3_ppyoloe_seg_s", "v3_solov2_r18",
]  # fmt: skip
ALL = [
    *WITHOUT_NMS, *WITH_MASKS, "v3_tinypose", "v3_ppyoloe_r_s", "v3_seaformer_tiny",
    "v3_ppocrv5_rec",
]  # fmt: skip


@pytest.fixture(scope="module")
def photo(shared):
    return shared / "coco/val/000000000139.jpg"


@pytest.fixture
def recorded_pixels(name, shared_model, monkeypatch):
    """Give the network Paddle's very input: these weights turn one grey level into other boxes."""

    def place_recorded(picture, canvas, steps):
        placement = place(picture, canvas, steps)
        inputs, _ = recorded(shared_model(name))
        levels = inputs["image"][0].transpose(1, 2, 0) * steps.std + steps.mean
        canvas[:] = levels.round() if canvas.dtype == np.uint8 else levels
        return placement

    monkeypatch.setattr("deploy.tasks.base.runner.place", place_recorded)


def expected_of(folder):
    return json.loads((folder / "expected.json").read_text())


def partner_rows(found, expected):
    """For each expected row of class, score and box, the place of the nearest that was found."""
    return np.abs((expected[:, None] - found) * [1e3, 250, 1, 1, 1, 1]).max(-1).argmin(1)


def assert_same_masks(ours, theirs):
    """By the pixels of the objects, which is stricter than by those of the picture."""
    assert ours.shape == theirs.shape
    assert np.count_nonzero(ours != theirs) <= 0.001 * np.count_nonzero(theirs)


def test_no_model_is_left_out(shared):
    archives = (shared / "more-models").glob("*.xz")
    assert {path.name.removesuffix(".tar.xz") for path in archives} == set(ALL)


@pytest.mark.parametrize("name", [name for name in ALL if name != "v3_ppyoloe_r_s"])
def test_file_matches_paddle_in_both_runtimes(name, shared_model, exported):
    path, (inputs, expected) = exported(name), recorded(shared_model(name))
    assert [(x.domain, x.version) for x in onnx.load(path).opset_import] == [("", 10)]
    for outputs in (
        run_onnxruntime(path, inputs),
        list(compile_openvino(path)(inputs).values()),
    ):
        assert [(x.shape, x.dtype) for x in outputs] == [(x.shape, x.dtype) for x in expected]
        if expected[0].shape[1:] == (6,):
            assert_same_rows(outputs[0], expected[0])
            assert outputs[1] == expected[1]
            for ours, theirs in zip(outputs[2:], expected[2:], strict=True):
                assert_same_masks(ours[partner_rows(outputs[0], expected[0])], theirs)
            continue
        for ours, theirs in zip(outputs, expected, strict=True):
            if theirs.dtype == np.uint8:
                assert_same_masks(ours, theirs)
            elif theirs.dtype.kind == "i":
                assert np.mean(ours == theirs) >= 0.999
            else:
                assert np.abs(ours - theirs).max() <= 0.001 * np.abs(theirs).max()


def test_a_rotated_file_matches_live_paddle_where_it_ends(shared_model, exported):
    path, files = exported("v3_ppyoloe_r_s"), locate(shared_model("v3_ppyoloe_r_s"))
    program, (inputs, _) = read_model(files), recorded(files.folder)
    names = [x.name for x in onnx.load(path).graph.output]
    expected = PaddleOracle(files, program, names)(inputs)
    for outputs in (
        run_onnxruntime(path, inputs),
        compile_openvino(path)(inputs).values(),
    ):
        for name, ours in zip(names, outputs, strict=True):
            assert np.abs(ours - expected[name]).max() <= 0.001 * np.abs(expected[name]).max()


# PaddleX resizes DETR's picture its own way, which tests/toolkits compares.
@pytest.mark.parametrize("name", [name for name in ALL if name != "v3_detr_r18"])
def test_the_picture_is_prepared_as_by_the_toolkit(name, shared_model, exported, photo):
    card, (expected, _) = ModelFile(exported(name)).card, recorded(shared_model(name))
    inputs, _ = graph_inputs(decode(photo), card)
    ours, theirs = inputs.pop(card.pixels), expected.pop(card.pixels)
    assert {k: x.tolist() for k, x in inputs.items()} == {
        k: x.tolist() for k, x in expected.items()
    }
    levels = np.abs(ours - theirs) * np.reshape(card.preprocess.std, (3, 1, 1))
    if card.preprocess.interpolation == "cubic":  # each release of OpenCV rounds halves its own way
        assert levels.max() < 1.01 and np.mean(levels > 0.01) < 0.001
    else:
        assert levels.max() < 0.01


@pytest.mark.parametrize("name", ALL)
def test_a_device_gets_only_static_networks(name, exported):
    file = ModelFile(exported(name))
    stages = plan_stages(file.card, device_is_host=False)
    graphs = graphs_of(stages, file.graph())
    for node in (
        x for i, graph in graphs.items() if stages[i].is_on_device for x in graph.get_ops()
    ):
        assert all(out.partial_shape.is_static for out in node.outputs())


@pytest.mark.parametrize("name", ALL)
def test_verify_passes(name, shared_model, exported, photo, tmp_path):
    (tmp_path / photo.name).symlink_to(photo)
    verdict = verify(exported(name), shared_model(name), tmp_path)
    assert verdict.passed, verdict.lines
    assert ("masks' pixels agree" in verdict.lines[1]) == (name in WITH_MASKS)


@pytest.mark.parametrize("name", WITHOUT_NMS)
def test_a_fixed_number_of_rows_is_detections(name, shared_model, exported, photo, recorded_pixels):
    found = deploy.Detector(exported(name), "CPU", 0, "f32").predict(photo)
    assert_same_rows(rows_of(found), recorded(shared_model(name))[1][0])
    assert found.mask is None and found.corners is None


@pytest.mark.parametrize("name", WITH_MASKS)
def test_masks_are_the_toolkits(name, shared_model, exported, photo, recorded_pixels):
    detector = deploy.Detector(exported(name), "CPU", precision="f32")
    found, expected = detector.predict(photo), np.load(shared_model(name) / "expected.npz")
    assert detector.card.readout.masks.steps  # or the graph would paste them all
    if "boxes" in expected:
        assert_same_rows(rows_of(found), expected["boxes"])
        found = found[partner_rows(rows_of(found), expected["boxes"])]
    else:
        assert found.class_id == expected["labels"]
        assert found.confidence == pytest.approx(expected["scores"], abs=0.002)
        ys, xs = found.mask[0].nonzero()
        assert found.xyxy.tolist() == [[xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]]
    assert_same_masks(found.mask, expected["masks"])

    nothing = detector.predict(photo, 1)
    assert (nothing.mask.shape, nothing.to_list()) == ((0, 426, 640), [])


def test_joints_are_the_toolkits(shared_model, exported, photo):
    expected = expected_of(shared_model("v3_tinypose"))
    for dark, key in ((True, "keypoints"), (False, "keypoints_without_dark")):
        estimator = deploy.PoseEstimator(exported("v3_tinypose"), "CPU", precision="f32", dark=dark)
        found, joints = estimator.predict(photo), np.array([expected[key]])
        np.testing.assert_allclose(found.xy, joints[..., :2], atol=0.5)
        np.testing.assert_allclose(found.confidence, joints[..., 2], atol=0.002)


def test_rotated_boxes_are_paddles(shared_model, exported, photo):
    detector = deploy.Detector(exported("v3_ppyoloe_r_s"), "CPU", 0, "f32")
    assert detector.card.ends_before == "polygon NMS"
    found, folder = detector.predict(photo), shared_model("v3_ppyoloe_r_s")
    rows = np.column_stack([found.class_id, found.confidence, found.corners.reshape(-1, 8)])
    assert_same_rows(rows, recorded(folder)[1][0])
    assert np.array_equal(found.xyxy, np.hstack([found.corners.min(1), found.corners.max(1)]))
    assert len(detector.predict(photo, 0.5)) == len(expected_of(folder)["results"])
    assert detector.predict(photo, 1).corners.shape == (0, 4, 2)


def test_a_recogniser_gives_paddles_text(shared_model, exported, photo):
    read = deploy.load(exported("v3_ppocrv5_rec"), "CPU", precision="f32").predict(photo)
    assert read.text == expected_of(shared_model("v3_ppocrv5_rec"))["text"]


@pytest.mark.parametrize("name", ["v2_rtdetr_r18", "v2_mask_rcnn_fpn", "v3_tinypose"])
def test_network_gives_any_tasks_raw_outputs(name, shared_model, exported, photo, recorded_pixels):
    tensors = (
        deploy.Network(exported(name), "CPU", precision="f32", tune=False).predict(photo).tensors
    )
    _, expected = recorded(shared_model(name))
    assert list(tensors) == [x.name for x in onnx.load(exported(name)).graph.output]
    assert [x.shape for x in tensors.values()] == [x.shape for x in expected]
    first = next(iter(tensors.values()))
    if first.ndim == 2:
        assert_same_rows(first, expected[0])
    else:
        np.testing.assert_allclose(first, expected[0], atol=0.001 * expected[0].max())
