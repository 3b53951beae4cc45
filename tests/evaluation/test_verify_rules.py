"""Pairing boxes, and weighing a distance against Paddle's own."""

from itertools import count
from operator import itemgetter

import numpy as np
import pytest

import deploy
from deploy.evaluation.verify.comparison import Comparison, add_noisy_runs
from deploy.evaluation.verify.tasks.detection.comparison import BoxComparison
from deploy.evaluation.verify.tasks.detection.pairing import NmsLimits, pair
from deploy.evaluation.verify.tasks.embedding import VectorComparison
from deploy.tasks.base.result import Result
from tests.helpers import assert_same_rows, rows_of


def boxes(*rows):
    """Squares, each from its left edge and its score."""
    left, score = np.float32(rows).reshape(-1, 2).T
    xyxy = np.stack([left, 0 * left, left + 9, 0 * left + 9], 1)
    return deploy.Detections(xyxy, score, np.zeros(len(left), int), [""] * len(left))


def counts(ours, theirs, keep_top_k=100, threshold=0.01):
    limits = NmsLimits.of([{"keep_top_k": keep_top_k, "score_threshold": threshold}])
    pairing = pair(boxes(*ours), boxes(*theirs), limits)
    return pairing.paired, pairing.excused, pairing.missed


BEST, LAST = (0, 0.9), (20, 0.6)


@pytest.mark.parametrize(
    ("ours", "theirs", "limits", "expected"),
    [
        ([BEST, LAST], [LAST, BEST], {}, (2, 0, 0)),
        ([BEST], [BEST, LAST], {}, (1, 0, 1)),
        ([BEST, LAST], [BEST], {}, (1, 0, 1)),
        ([], [BEST], {}, (0, 0, 1)),
        ([BEST, BEST], [BEST], {}, (1, 0, 1)),
        ([BEST, (40, 0.6)], [BEST, LAST], {}, (1, 0, 1)),
        ([BEST, (40, 0.6)], [BEST, LAST], {"keep_top_k": 2}, (1, 1, 0)),
        ([BEST, (40, 0.599)], [BEST, LAST], {"keep_top_k": 2}, (1, 0, 1)),
        ([BEST], [BEST, LAST], {"keep_top_k": 2}, (1, 0, 1)),
        ([BEST], [BEST, LAST], {"threshold": 0.5999999}, (1, 1, 0)),
        ([BEST], [BEST, LAST], {"threshold": 0.599}, (1, 0, 1)),
        ([(0, 1), (20, 1)], [(40, 1), (60, 1)], {"keep_top_k": 2}, (0, 0, 2)),
    ],
)
def test_a_box_is_excused_only_at_a_limit_that_cut_the_list(ours, theirs, limits, expected):
    assert counts(ours, theirs, **limits) == expected


@pytest.mark.parametrize("wrong", [[BEST, (40, 0.6)], [BEST, BEST]])
def test_the_tests_own_check_excuses_no_row(wrong):
    with pytest.raises(AssertionError, match="no partner"):
        assert_same_rows(rows_of(boxes(*wrong)), rows_of(boxes(BEST, LAST)))


def weighed(kind, ours, clean, noisy, *options):
    """Whether it passes, and how many runs with noise that took."""
    comparison, number = kind(ours, itemgetter("y"), {"y": clean}, *options), count()
    add_noisy_runs([comparison], ({"y": noisy[i % len(noisy)]} for i in number), is_thorough=True)
    return comparison.passed, next(number)


@pytest.mark.parametrize(
    ("ours", "paddles", "expected"),
    [
        (1.0005, 1.0, (True, 1)),
        (1.002, 1.00001, (False, 8)),
        (1.27, 1.24, (True, 1)),
        (1.2, 1.05, (False, 24)),
    ],
)
def test_a_tensor_may_be_twice_as_far_as_paddle_is_from_itself(ours, paddles, expected):
    assert weighed(Comparison, np.array([ours]), np.ones(1), [np.array([paddles])]) == expected


@pytest.mark.parametrize(
    ("ours", "passes"),
    [
        ([BEST, (21, 0.6), (60, 0.5)], True),  # as one of Paddle's runs
        ([BEST, (19.2, 0.6), (60, 0.5)], True),  # as far as they go
        ([BEST, LAST], False),
        ([BEST, (60, 0.5)], False),
        ([BEST, LAST, (60, 0.5), (80, 0.5)], False),
        ([(0.6, 0.9), (19.2, 0.6), (60.6, 0.5)], False),
    ],
)
def test_one_unsteady_box_excuses_no_other_fault(ours, passes):
    runs = [boxes(BEST, (left, 0.6), (60, 0.5)) for left in (20, 21, 20, 20, 20, 20, 20, 20, 20)]
    assert weighed(BoxComparison, boxes(*ours), runs[0], runs[1:], NmsLimits())[0] == passes


def test_an_unknown_kind_of_result_is_an_error():
    mask = deploy.Mask(np.zeros((2, 2), np.uint8))
    for ours, theirs in [(Result(), Result()), (deploy.Embedding(np.zeros(4)), mask)]:
        for kind in (Comparison, VectorComparison):
            with pytest.raises(TypeError, match="cannot compare"):
                weighed(kind, ours, theirs, [theirs])


@pytest.mark.parametrize(("left", "expected"), [(20, (2, 0)), (25, (0, 2))])
def test_saturated_boxes_are_ties_only_if_they_are_paddles_candidates(left, expected):
    limits = NmsLimits(frozenset([2]), candidates=boxes((0, 1), (20, 1), (40, 1), (60, 1)))
    pairing = pair(boxes((0, 1), (left, 1)), boxes((40, 1), (60, 1)), limits)
    assert (pairing.excused, pairing.missed) == expected
