"""Box decoding and NMS."""

from itertools import product

import numpy as np
from paddle.vision import ops

from tests.converter.cases.table import case
from tests.paddle_programs import multiclass_nms


def random_boxes(b, *shape, size=40.0):
    low = b.rng.uniform(0, size / 2, (*shape, 2))
    return np.concatenate([low, low + b.rng.uniform(size / 20, size / 2, (*shape, 2))], -1)


@case(seeds=2)
def yolo_box(b):
    for clip, iou_aware in product((False, True), repeat=2):
        anchors, classes = b.between(1, 3), b.between(1, 4)
        x = b.normal(2, anchors * (5 + classes + iou_aware), *b.between(1, 7, 2))
        yield ops.yolo_box(
            x, b.input(b.between(50, 700, (2, 2)), "int32"), b.between(5, 120, 2 * anchors),
            classes, b.one_of(0.0, 0.005, 0.5), b.one_of(8, 32), clip, None,
            b.one_of(1.0, 1.05, 2.0), iou_aware, b.one_of(0.4, 0.5),
        )  # fmt: skip


@case(seeds=3)
def hard_nms(b):
    for normalized, background in [(True, -1), (False, 0), (b.one_of(True, False), 2)]:
        batch, count = b.between(1, 3), b.between(20, 60)
        boxes = b.input(random_boxes(b, batch, count, size=1.0 if normalized else 200.0))
        yield multiclass_nms(
            boxes, b.uniform(batch, 4, count), score_threshold=b.one_of(0.0, 0.3, 0.8),
            nms_top_k=b.one_of(-1, 7, 400), keep_top_k=b.one_of(-1, 5, 20, 400),
            nms_threshold=b.one_of(0.1, 0.45, 0.7), normalized=normalized,
            background_label=background, nms_eta=b.one_of(1.0, 1.1),
        )  # fmt: skip


@case()
def hard_nms_at_its_edges(b):
    boxes = b.input(random_boxes(b, 2, 6))
    yield multiclass_nms(boxes, b.uniform(2, 3, 6), score_threshold=2.0)  # nothing found
    yield multiclass_nms(boxes, b.uniform(2, 3, 6) * b.input([[[0]], [[1]]]))  # nor in one picture
    yield multiclass_nms(b.input(random_boxes(b, 1, 1)), b.input([[[0.9]]]))
    yield multiclass_nms(boxes, b.uniform(2, 3, 6), nms_eta=0.5, nms_threshold=0.4)
    # An IoU and a score exactly at their thresholds, then boxes with no area.
    halves = b.input([[[0, 0, 4, 4], [0, 0, 4, 2], [9, 9, 12, 12]]])
    scores = b.input([[[0.75, 0.5, 0.25]]])
    yield multiclass_nms(halves, scores, nms_threshold=0.5, score_threshold=0.25)
    yield multiclass_nms(halves, scores, nms_threshold=0.0)
    yield multiclass_nms(halves, scores, nms_threshold=0.55, normalized=False)
    yield multiclass_nms(b.input([[[0, 0, 4, 4], [3, 0, 1, 4], [0, 0, 4, 4]]]), scores)
    yield multiclass_nms(b.input([[[0, 0, 4, 4], [1, 1, 1, 1], [0, 0, 4, 4]]]), scores)
    yield multiclass_nms(boxes, b.normal(2, 3, 6), score_threshold=-1.0)


@case(seeds=2)
def hard_nms_with_boxes_for_each_class(b):
    for keep, background in [(-1, 0), (8, 3), (100, -1)]:
        count = b.between(10, 30)
        yield multiclass_nms(
            b.input(random_boxes(b, count, 4, size=200)), b.uniform(count, 4),
            b.input([count], "int32"),
            score_threshold=0.2, nms_top_k=b.one_of(-1, 6), keep_top_k=keep, nms_threshold=0.3,
            normalized=b.one_of(True, False), background_label=background,
        )  # fmt: skip


@case("pdmodel")
def oldest_nms(b):
    for batch, threshold in [(1, 0.4), (2, 0.4), (1, 2.0)]:
        yield b.op(
            "multiclass_nms", BBoxes=b.input(random_boxes(b, batch, 20, size=200)),
            Scores=b.uniform(batch, 3, 20), score_threshold=threshold, nms_top_k=10, keep_top_k=12,
            nms_threshold=0.3, normalized=False, background_label=b.one_of(-1, 0),
        )  # fmt: skip


@case(seeds=2)
def matrix_nms(b):
    settings = [
        (False, 30, 0.2),
        (True, 30, 0.05),
        (b.one_of(True, False), 400, 0.0),
        (False, 1, 2.0),
    ]
    for gaussian, count, post_threshold in settings:
        batch, normalized = b.between(1, 2), b.one_of(True, False)
        yield ops.matrix_nms(
            b.input(random_boxes(b, batch, count)), b.uniform(batch, 3, count),
            score_threshold=b.one_of(0.01, 0.3), post_threshold=post_threshold,
            nms_top_k=b.one_of(-1, 12, 300),
            keep_top_k=b.one_of(-1, 10, 100) if count < 99 else 100,
            use_gaussian=gaussian, gaussian_sigma=b.one_of(2.0, 0.5),
            background_label=b.one_of(-1, 0, 1), normalized=normalized, return_index=True,
        )  # fmt: skip


@case(seeds=2)
def priors(b):
    image = b.normal(1, 3, *b.between(40, 90, 2))
    for flip, order, has_max in product((False, True), repeat=3):
        yield ops.prior_box(
            b.normal(1, 2, *b.between(1, 5, 2)), image,
            [8.0, 20.0], [16.0, 33.0] if has_max else None,
            b.one_of([1.0], [2.0, 3.0], [1.0, 2.0, 0.5]), [0.1, 0.1, 0.2, 0.3], flip,
            b.one_of(True, False), b.one_of([0.0, 0.0], [8.0, 12.0]), b.one_of(0.5, 0.2), order,
        )  # fmt: skip


@case()
def box_decoding(b):
    for axis, normalized in product((0, 1), (True, False)):
        count = (5, 3)[axis]
        for variance in (b.uniform(count, 4), [0.1, 0.1, 0.2, 0.3]):
            boxes, deltas = b.input(random_boxes(b, count)), b.normal(3, 5, 4)
            yield ops.box_coder(boxes, variance, deltas, "decode_center_size", normalized, axis)
