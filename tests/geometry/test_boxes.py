import numpy as np
import pytest

import deploy
from deploy.geometry.detector_outputs import Rows
from deploy.geometry.matching import best_likeness, partners
from deploy.geometry.overlap import iou


@pytest.mark.parametrize("offset", [0, 1])
def test_iou_is_that_of_the_painted_pixels(offset):
    rng = np.random.default_rng(0)
    low = rng.integers(0, 12, (40, 2))
    boxes = np.hstack([low, low + rng.integers(1, 9, (40, 2))])
    painted = np.zeros((40, 24, 24), bool)
    for sheet, (x1, y1, x2, y2) in zip(painted, boxes, strict=True):
        sheet[y1 : y2 + offset, x1 : x2 + offset] = True
    expected = (painted[:, None] & painted).sum((2, 3)) / (painted[:, None] | painted).sum((2, 3))
    np.testing.assert_allclose(iou(boxes[:, None], boxes, offset), expected)


def table(*rows):
    return Rows.unpack(np.float32(rows))


def test_boxes_match_within_their_class_and_only_once():
    ours = table(
        [0, 0.9, 0, 0, 10, 10], [0, 0.9, 0, 0, 10, 10], [1, 0.5, 0, 0, 10, 10], [1, 1, 3, 3, 3, 3]
    )
    theirs = table([1, 0.7, 0, 0, 10, 5], [0, 0.9, 0, 0, 10, 10], [1, 1, 3, 3, 3, 3])
    assert partners(ours, theirs, 0.5, 0.01).tolist() == [1, -1, -1, 2]
    np.testing.assert_allclose(best_likeness(ours, theirs), [1, 1, 0.4, 0], atol=1e-6)
    assert best_likeness(ours, theirs, heeds_scores=False)[2] == 0.5


@pytest.mark.parametrize("shape", [(1, 1), (0, 6)])
def test_paddles_two_ways_of_finding_nothing(shape):
    assert Rows.unpack(np.full(shape, -1.0)).xyxy.shape == (0, 4)


@pytest.mark.parametrize("shape", [(3, 9), (0, 9), (2, 1), (1, 5), (6,), (1, 3, 6)])
def test_rows_of_another_width_are_no_empty_scene(shape):
    with pytest.raises(deploy.ModelError, match="6 columns"):
        Rows.unpack(np.ones(shape))
