import cv2
import numpy as np
import paddle
import pytest

import deploy
from deploy.card import Suppression
from deploy.geometry import polygons
from deploy.geometry.detector_outputs import Candidates
from deploy.geometry.nms import suppress
from deploy.tasks.detection import tiling
from tests.helpers import assert_same_rows
from tests.paddle_programs import run_paddle, save_program


def rotated(rng, count):
    """Half of them run clockwise."""
    shapes = rng.uniform([0, 0, 5, 5, -90], [100, 100, 60, 30, 90], (count, 5))
    corners = np.float32([cv2.boxPoints((x[:2], x[2:4], x[4])) for x in shapes])
    corners[::2] = corners[::2, ::-1]
    return corners.reshape(-1, 8)


def test_shared_area_is_opencvs():
    a, b = (rotated(np.random.default_rng(seed), 500) for seed in (0, 1))
    pairs = zip(a.reshape(-1, 4, 2), b.reshape(-1, 4, 2), strict=True)
    expected = [cv2.intersectConvexConvex(*pair)[0] for pair in pairs]
    assert np.count_nonzero(expected) > 50
    np.testing.assert_allclose(polygons.shared_area(a, b), expected, atol=0.01)
    np.testing.assert_allclose(polygons.iou(a, a), 1, atol=1e-6)
    assert not polygons.iou(a, np.tile(a[:, :2], 4)).any()


def test_a_table_of_ious_is_opencvs():
    a, b = (rotated(np.random.default_rng(seed), 40) for seed in (0, 1))
    ours, theirs = a.reshape(-1, 4, 2), b.reshape(-1, 4, 2)
    shared = np.array([[cv2.intersectConvexConvex(x, y)[0] for y in theirs] for x in ours])
    own, other = (np.array([*map(cv2.contourArea, side)]) for side in (ours, theirs))
    union = own[:, None] + other - shared
    np.testing.assert_allclose(polygons.iou_table(a, b), shared / union, atol=1e-4)
    np.testing.assert_allclose(polygons.iou_table(a, b, True), shared / own[:, None], atol=1e-4)
    assert polygons.iou_table(a, b[:0]).shape == polygons.iou_table(b[:0], a).T.shape == (40, 0)


@pytest.mark.parametrize(("seed", "overlap"), [(0, 0.1), (1, 0.3), (2, 0.6)])
def test_nms_is_paddles(seed, overlap, tmp_path):
    rng = np.random.default_rng(seed)
    boxes, scores = rotated(rng, 400)[None], rng.random((1, 3, 400), np.float32)
    rule = Suppression(
        score_threshold=0.2, nms_top_k=300, keep_top_k=500, nms_threshold=overlap, normalized=False
    )

    def case(b):
        settings = (0.2, 300, 500, overlap, False, 1.0, -1)
        yield paddle._C_ops.multiclass_nms3(b.input(boxes), b.input(scores), None, *settings)[0]

    (expected,) = run_paddle(tmp_path, save_program(case, tmp_path, "json"))
    kept = suppress(Candidates.of(boxes, scores, 0), rule, rule.score_threshold)
    assert_same_rows(
        np.column_stack([kept.class_id, kept.confidence, kept.xyxy]), expected, 1e-6, 1e-4
    )


def test_tiles_join_a_slanted_ship_and_keep_its_neighbour_apart():
    ships = [cv2.boxPoints(((150, y), (220, 14), 30)) for y in (130, 160)]
    picture = np.zeros((300, 300), np.uint8)
    for number, corners in enumerate(ships, 1):
        cv2.fillConvexPoly(picture, corners.round().astype(np.int32), number)

    def predict(piece):
        parts = [piece == number for number in (1, 2) if piece.shape != picture.shape]
        points = [cv2.findNonZero(x.view(np.uint8)) for x in parts if x.sum() > 300]
        corners = np.float32([cv2.boxPoints(cv2.minAreaRect(x)) for x in points]).reshape(-1, 4, 2)
        count, boxes = len(corners), polygons.bounds(corners.reshape(-1, 8))
        columns = np.ones(count, "f"), np.zeros(count, int), ["ship"] * count
        return deploy.Detections(boxes, *columns, corners=corners)

    found = tiling.detect_in_tiles(picture, (160, 160), predict)
    found = found[found.xyxy[:, 1].argsort()]
    assert len(found) == 2
    assert polygons.iou(found.outline, np.reshape(ships, (2, 8))).min() > 0.8
