"""The report's thresholds, judged on other pictures than those that chose them."""

import json
from types import SimpleNamespace

import numpy as np
import pytest

import deploy
from deploy.card.selection import Selection
from deploy.evaluation.metrics.detection import BoxMetric
from deploy.evaluation.report.detection import BoxAnalysis
from deploy.evaluation.report.error_analysis import ScoredPredictions
from deploy.evaluation.report.thresholds import right_and_given, suggested

CLASSES = list(range(20))


def f1(scored, labelled, selection):
    right, given = right_and_given(scored, selection)
    return 2 * right / (given + labelled)


def made_up(seed, pictures, shift=0.0, shift_of_first=0.0):
    """A score is the chance of being right, until its log-odds are shifted."""
    rng, count = np.random.default_rng(seed), 20 * pictures
    class_id, odds = rng.choice(CLASSES, count), rng.normal(-1, 2, count)
    is_right = rng.logistic(size=count) < odds
    scores = 1 / (1 + np.exp(-odds - shift - shift_of_first * (class_id == 0)))
    return ScoredPredictions(
        class_id, scores.astype("f"), is_right, np.arange(count) // 20
    ), is_right.sum()


@pytest.mark.parametrize("pictures", [1, 3, 30, 300])
def test_classes_that_are_alike_share_a_threshold(pictures):
    choices = [suggested(*made_up(seed, pictures), 0.5, CLASSES) for seed in range(20)]
    assert sum(bool(x.by_class) for x in choices) <= 1
    others = made_up(99, 2000)
    assert np.mean([f1(*others, x) for x in choices]) >= f1(*others, Selection(0.5)) - 0.002


@pytest.mark.parametrize("shift", [-3, 3])
def test_a_class_that_needs_its_own_gets_it(shift):
    chosen = suggested(*made_up(0, 300, shift_of_first=shift), 0.5, CLASSES)
    assert list(chosen.by_class) == [0]
    others = made_up(99, 2000, shift_of_first=shift)
    assert f1(*others, chosen) > f1(*others, Selection(chosen.threshold))


@pytest.mark.parametrize("shift", [-2, 2])
def test_a_timid_or_a_bold_model_is_put_right(shift):
    chosen, others = suggested(*made_up(0, 30, shift), 0.5, CLASSES), made_up(99, 2000, shift)
    assert f1(*others, chosen) > f1(*others, Selection(0.5)) + 0.05


def test_one_crowded_picture_is_no_evidence():
    scored, labelled = made_up(0, 100)
    flock = (np.full(50, x) for x in (0, np.float32(0.05), True, 7))
    scored = ScoredPredictions(*map(np.concatenate, zip(scored, flock, strict=True)))
    assert not suggested(scored, labelled + 50, 0.5, CLASSES).by_class


def test_they_beat_the_default_on_held_out_photos(shared):
    labels = json.loads((shared / "coco/val.json").read_text())
    names = {x["id"]: x["name"] for x in sorted(labels["categories"], key=lambda x: x["id"])}
    boxes = json.loads((shared / "coco/val_paddle_detections.json").read_text())
    metric = BoxMetric(shared / "coco/val", shared / "coco/val.json", [*names.values()])
    runner = SimpleNamespace(has_scores=True, selection=lambda: Selection(0.5))
    analysis = BoxAnalysis(metric, SimpleNamespace(_runner=runner))
    for picture, image in zip(metric.pictures, labels["images"], strict=True):
        own = [x for x in boxes if x["image_id"] == image["id"]]
        xywh = np.float32([x["bbox"] for x in own]).reshape(-1, 2, 2)
        class_id = np.array([[*names].index(x["category_id"]) for x in own], int)
        columns = np.float32([x["score"] for x in own]), class_id, [""] * len(own)
        analysis.add(picture, deploy.Detections(xywh.cumsum(1).reshape(-1, 4), *columns))
    scored, counts = (
        analysis.scored(),
        [len(metric.ground_truth(x, False)[0]) for x in metric.pictures],
    )

    gains = []
    for seed in range(20):
        seen, held_out = (
            (scored.pick(np.isin(scored.picture, half)), np.take(counts, half).sum())
            for half in np.random.default_rng(seed).permutation(128).reshape(2, 64)
        )
        chosen = suggested(*seen, 0.5, list(range(80)))
        gains.append(f1(*held_out, chosen) - f1(*held_out, Selection(0.5)))
    assert np.mean(gains) > 0.005 and np.median(gains) > 0
