"""Proposals, the feature pyramid and RoIAlign."""

from itertools import product

import numpy as np
import paddle
from paddle.vision import ops

from tests.converter.cases.detection import random_boxes
from tests.converter.cases.table import case


def rois(b, boxes):
    return b.input(np.reshape(boxes, (-1, 4))), b.input([len(boxes)], "int32")


@case(seeds=2)
def proposals(b):
    for offset, min_size in [
        (False, 0.0),
        (True, 6.0),
        (False, 6.0),
        (b.one_of(True, False), 999.0),
    ]:
        height, width = b.between(3, 7, 2)
        yield ops.generate_proposals(
            b.normal(1, 3, height, width), b.normal(1, 12, height, width, spread=b.one_of(0.5, 4)),
            b.input([[33, 38]]), b.constant(random_boxes(b, height, width, 3)),
            b.constant(b.rng.uniform(0.5, 1, (height, width, 3, 4))), b.one_of(20, 6000),
            b.one_of(8, 1000), b.one_of(0.3, 0.7), min_size, 1.0, offset, return_rois_num=True,
        )  # fmt: skip


@case("pdmodel", seeds=2)
def old_proposals(b):
    info, found = b.input([[60, 80, 1.6]]), []
    for stride in (8.0, 16.0):
        scores = b.uniform(1, 6, int(64 / stride), int(80 / stride))
        anchors, variances = b.op(
            "anchor_generator", "Anchors Variances", Input=scores, anchor_sizes=[16.0, 40.0],
            aspect_ratios=[0.5, 1.0, 2.0], variances=[1.0, 1.0, 0.5, 0.5],
            stride=[stride, b.one_of(stride, 12.0)], offset=b.one_of(0.5, 0.0),
        )  # fmt: skip
        found.append(b.op(
            "generate_proposals", "RpnRois RpnRoiProbs RpnRoisNum:int32", Scores=scores,
            BboxDeltas=b.normal(1, 24, *scores.shape[2:]), ImInfo=info, Anchors=anchors,
            Variances=variances, pre_nms_topN=50, post_nms_topN=20, nms_thresh=0.6,
            min_size=b.one_of(0.0, 8.0), eta=1.0,
        ))  # fmt: skip
        yield anchors, variances, found[-1]
    boxes, scores, counts = map(list, zip(*found, strict=True))
    yield b.op(
        "collect_fpn_proposals", "FpnRois RoisNum:int32", MultiLevelRois=boxes,
        MultiLevelScores=scores, MultiLevelRoIsNum=counts, post_nms_topN=b.one_of(15, 100),
    )  # fmt: skip
    yield b.op("box_clip", "Output", Input=boxes[0], ImInfo=info)
    yield b.op("sequence_expand", X=info, Y=boxes[0], ref_level=-1)


@case()
def pyramid_levels(b):
    def distribute(boxes, levels=(2, 5, 4, 224), offset=False):
        boxes, count = rois(b, boxes)
        return ops.distribute_fpn_proposals(boxes, *levels, offset, count)

    sides = np.float32([112, 224, 448])
    on_boundaries = np.concatenate([sides, np.nextafter(sides, 0), sides - 1e-3, sides - 1])
    for offset in (False, True):
        yield distribute(random_boxes(b, 40, size=1200), offset=offset)
        yield distribute([[0, 0, side, side] for side in on_boundaries], offset=offset)
        yield distribute([[5, 5, 5, 5], [300, 300, 0, 0], [0, 300, 300, 0]], offset=offset)
    yield distribute(random_boxes(b, 5))  # all but the lowest level are empty
    yield distribute(random_boxes(b, 9, size=200), levels=(1, 3, 2, 56))


@case(seeds=2)
def roi_align(b):
    x = b.normal(1, 2, *b.between(8, 12, 2))
    corner = b.rng.uniform(-3, 34, (12, 2))
    thin = np.hstack(
        [corner, corner + b.rng.uniform(0, 1, (12, 2)) * b.rng.choice([3, 20], (12, 2))]
    )
    odd = [[5, 5, 5, 5], [5, 5, 5, 20], [-30, -9, 70, 80], [90, 90, 99, 99], [0, 0, 4, 4]]
    boxes, count = rois(b, np.vstack([random_boxes(b, 8), thin, odd]))
    for aligned, ratio in product((True, False), (-1, 1, 2)):
        size = b.one_of((7, 7), (2, 3), (1, 1))
        yield ops.roi_align(x, boxes, count, size, 0.25, ratio, aligned)


@case()
def no_rois(b):
    boxes = b.input(random_boxes(b, 4))
    none = paddle.gather(boxes, paddle.nonzero(boxes[:, 0] < 0))
    count = paddle.shape(none)[:1].cast("int32")
    yield ops.distribute_fpn_proposals(none, 2, 5, 4, 224, rois_num=count)
    for aligned in (True, False):
        yield ops.roi_align(b.normal(1, 2, 8, 8), none, count, 2, aligned=aligned)
