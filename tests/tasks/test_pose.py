"""Joints, beside PaddleDetection's own post-processing and pycocotools."""

import json

import cv2
import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import deploy
from deploy.evaluation.metrics.pose import KeypointMetric
from deploy.tasks.base.predictor import runner_of
from deploy.tasks.pose.predictor import peaks
from tests.tiny_models import node, tiny_model
from tests.toolkits.wheels import toolkit


@pytest.fixture(scope="module")
def estimator(tmp_path_factory):
    """Its three joints are where the picture is most red, green and blue."""
    nodes = [node("Relu", ["x"], ["y"])]
    folder = tmp_path_factory.mktemp("pose")
    path = tiny_model(folder, nodes, size=(64, 48), task="pose", fit="warp", scale=1 / 255)
    return deploy.PoseEstimator(path, precision="f32")


def glow(size, xy, spread):
    ys, xs = np.indices(size)
    return np.exp(-((xs - xy[0]) ** 2 + (ys - xy[1]) ** 2) / (2 * spread**2))


def people(size, joints):
    """`joints` is people × 3 × 2."""
    maps = [sum(glow(size, xy, 5) for xy in places) for places in np.swapaxes(joints, 0, 1)]
    return (np.dstack(maps[::-1]) * 250).astype(np.uint8)


@pytest.mark.filterwarnings("ignore:the matrix subclass")
@pytest.mark.parametrize("dark", [True, False])
def test_peaks_are_paddledetections(dark):
    rng = np.random.default_rng(0)
    maps = np.float32([glow((16, 12), rng.uniform(-1, [13, 17]), 1.5) for _ in range(200)])
    maps += rng.normal(0, 0.02, maps.shape).astype("f")
    maps[0] = -1
    real = "ppdet.modeling.architectures.keypoint_hrnet", "ppdet.modeling.keypoint_utils"
    with toolkit("paddledet==2.6.0", *real) as hrnet:
        xy, heights = hrnet.HRNetPostProcess(dark).get_final_preds(
            maps[None].copy(), np.float32([[6, 8]]), np.float32([[12, 16]]) / 200
        )
    ours = peaks(maps, dark)
    np.testing.assert_allclose(ours[0], xy[0], atol=0.001)
    np.testing.assert_array_equal(ours[1], heights.ravel())


def test_each_box_gets_the_joints_inside_it(estimator):
    joints = np.array([[[60, 70], [80, 100], [55, 130]], [[300, 90], [280, 60], [310, 120]]])
    boxes = np.float32([[40, 50, 100, 150], [900, 900, 950, 990], [260, 40, 330, 140]])
    given = deploy.Detections(boxes, np.ones(3, "f"), np.array([4, 4, 7]), ["a", "a", "b"])
    found = estimator.predict(picture := people((200, 400), joints), boxes=given)
    np.testing.assert_allclose(found.xy[::2], joints, atol=1)
    assert found.confidence[::2].min() > 0.9 and not found.confidence[1].any()
    assert found.names == ["a", "a", "b"] and found.only("b").xy.shape == (1, 3, 2)
    assert np.array_equal(estimator.predict(picture, boxes=boxes.tolist()).xy, found.xy)
    assert estimator.predict(picture, boxes=given[:0]).to_list() == []
    changed = (found.draw(picture) != picture).any(2)
    assert all(changed[y, x] for x, y in joints.reshape(-1, 2)) and not changed[:, 150:250].any()


@pytest.mark.parametrize("boxes", [[1, 2, 3], "person", [[0, 0, np.nan, 4]], [[[0, 0, 4, 4]]]])
def test_other_things_than_boxes_are_refused(boxes, estimator):
    with pytest.raises(deploy.InputError, match="x1, y1, x2, y2"):
        estimator.predict(np.zeros((9, 9, 3), np.uint8), boxes=boxes)


def test_keypoint_ap_is_pycocotools(tmp_path):
    rng, results, expected, found = np.random.default_rng(0), [], [], []
    for image in range(8):
        cv2.imwrite(str(tmp_path / f"{image}.png"), np.zeros((9, 9), np.uint8))
        sides = rng.uniform(40, 160, (3, 1, 1))
        xy, scores = rng.random((3, 17, 2)) * sides, rng.uniform(0.3, 1, (3, 17)).astype("f")
        moved = (xy + rng.normal(0, 0.05, xy.shape) * sides).astype("f")
        results.append(deploy.Keypoints(moved, scores, np.zeros(3, int), ["person"] * 3))
        for side, points, row in zip(sides.ravel(), xy, results[-1].to_list(), strict=True):
            place, seen = {"image_id": image, "category_id": 1}, rng.integers(0, 3, 17)
            expected.append(place | {
                "keypoints": np.column_stack([points, seen]).ravel().tolist(), "iscrowd": 0,
                "num_keypoints": int(np.count_nonzero(seen)), "bbox": [0, 0, side, side],
                "area": side**2, "id": len(expected) + 1,
            })  # fmt: skip
            joints = np.ravel(row["keypoints"]).tolist()
            found.append(place | {"keypoints": joints, "score": row["score"]})
    labels = {
        "info": {},
        "images": [{"id": i, "file_name": f"{i}.png"} for i in range(8)],
        "categories": [{"id": 1, "name": "person"}],
        "annotations": expected,
    }
    (path := tmp_path / "labels.json").write_text(json.dumps(labels))
    ours = list(KeypointMetric(tmp_path, path, []).score(results).overall.values())
    theirs = COCOeval(truth := COCO(str(path)), truth.loadRes(found), "keypoints")
    theirs.evaluate(), theirs.accumulate(), theirs.summarize()
    assert 0.1 < ours[0] < 0.9
    assert ours == pytest.approx(theirs.stats[:5], abs=1e-6)


def test_a_bottom_up_model_exports_and_says_why_it_cannot_predict(estimator, tmp_path):
    (config := tmp_path / "infer_cfg.yml").write_text("Preprocess: [{type: EvalAffine, size: 64}]")
    source = runner_of(estimator).path.with_name("in.onnx")
    with pytest.raises(deploy.ModelError, match=r"bottom-up.*top-down"):
        deploy.load(deploy.export(source, tmp_path / "a.onnx", (64, 48), config=config))
