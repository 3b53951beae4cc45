"""Host NMS against a plain statement of Paddle's rules, and host decoding against the graph's."""

import numpy as np
import onnxruntime
import pytest

from deploy.backend.devices.settings import F32
from deploy.backend.graph.editing import model_of
from deploy.backend.openvino_api import core, ops
from deploy.backend.stages.yolo import boxes as quick_nms, heads
from deploy.backend.stages.yolo.boxes import decode_heads
from deploy.card import Nms, Suppression, YoloHead
from deploy.converter.graph import serialise
from deploy.converter.graph.builder import Graph
from deploy.converter.ops.boxes import yolo_box
from deploy.geometry import nms
from tests.helpers import assert_same_rows


def suppress(boxes, scores, rule, floor):
    candidates = nms.Candidates(boxes, scores)
    kept = nms.suppress(candidates, rule, floor)
    np.testing.assert_array_equal(candidates.boxes_at(kept.source, kept.class_id), kept.xyxy)
    return kept.rows.pack()


def iou(a, b, offset):
    sides = np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2])
    if (sides < 0).any():
        return 0.0
    shared = np.prod(sides + offset)
    return shared / (np.prod(a[2:] - a[:2] + offset) + np.prod(b[2:] - b[:2] + offset) - shared)


def plain_nms(boxes, scores, rule):
    rows, offset = [], int(not rule.normalized)
    for label in set(range(scores.shape[1])) - {rule.background_label}:
        ranked = np.argsort(-scores[:, label], kind="stable")
        order = [i for i in ranked if scores[i, label] > rule.score_threshold]
        seen = []
        for i in order[: rule.nms_top_k if rule.nms_top_k >= 0 else None]:
            box, score = boxes[i] if boxes.ndim == 2 else boxes[i, label], scores[i, label]
            pairs = [(iou(box, other, offset), own) for other, own in seen]
            largest = max((overlap for overlap, _ in pairs), default=0)
            if rule.method == "hard" and largest > rule.nms_threshold:
                continue
            if rule.method == "linear":
                score *= min([1, *((1 - o) / (1 - own) for o, own in pairs)])
            if rule.method == "gaussian":
                score *= min(
                    [1, *(np.exp((own**2 - o**2) * rule.gaussian_sigma) for o, own in pairs)]
                )
            seen.append((box, largest))
            rows += [[label, score, *box]] if score > rule.post_threshold else []
    rows.sort(key=lambda row: -row[1])
    return np.reshape(rows[: rule.keep_top_k if rule.keep_top_k >= 0 else None], (-1, 6))


@pytest.mark.parametrize("seed", range(30))
def test_nms_follows_paddles_rules(seed):
    rng, method = np.random.default_rng(seed), ("hard", "linear", "gaussian")[seed % 3]
    count, classes = rng.choice([1, 7, 130 if method == "hard" else 70]), rng.choice([1, 4, 9])
    shape = (count, classes) if method == "hard" and seed % 2 else (count,)
    corner = rng.uniform(0, rng.choice([3, 40]), (*shape, 2))
    boxes = np.concatenate([corner, corner + rng.uniform(0.2, 25, (*shape, 2))], -1).astype("f")
    scores = np.asarray(rng.random((count, classes), np.float32), order=rng.choice(["C", "F"]))
    rule = Suppression(
        method=method, score_threshold=rng.choice([0.01, 0.4]), nms_top_k=rng.choice([-1, 5, 60]),
        keep_top_k=rng.choice([-1, 3, 100]), normalized=bool(rng.integers(2)),
        background_label=rng.choice([-1, 0, 2]), nms_threshold=rng.choice([0.1, 0.5]),
        post_threshold=0 if method == "hard" else 0.1,
    )  # fmt: skip
    found = suppress(boxes, scores, rule, rule.score_threshold)
    np.testing.assert_allclose(found, plain_nms(boxes, scores, rule), atol=1e-4)


def test_nms_finds_the_faint_survivors_behind_a_crowd():
    boxes = np.tile(np.float32([0, 0, 10, 10]), (5000, 1))
    boxes[-3:] += np.float32([[20], [40], [60]])
    scores = np.linspace(0.9, 0.1, 5000, dtype=np.float32)[:, None]
    rule = Suppression(score_threshold=0, nms_top_k=-1, keep_top_k=100, nms_threshold=0.5)
    assert suppress(boxes, scores, rule, 0)[:, 2].tolist() == [0, 20, 40, 60]


def test_overlap_at_exactly_the_threshold_is_kept():
    boxes, scores = np.float32([[0, 0, 2, 2], [0, 0, 2, 1]]), np.float32([[0.9], [0.8]])
    rule = Suppression(score_threshold=0, nms_top_k=-1, keep_top_k=-1, nms_threshold=0.5)
    assert len(suppress(boxes, scores, rule, 0)) == 2


def run(outputs, parameters, *values):
    compiled = core().compile_model(model_of(list(outputs), parameters), "CPU", F32)
    return list(compiled(list(values)).values())


def rows_either_way(boxes, scores, rule):
    """NumPy's rows, and OpenVINO's where a predictor would take them."""
    inputs = [ops.parameter([-1, x.shape[1]], np.float32) for x in (boxes, scores)]
    floor = np.float32([rule.score_threshold])
    (quick,) = run([quick_nms.quick_rows(*inputs, rule, floor)], inputs, boxes, scores)
    usable = quick_nms.are_usable(quick, boxes, rule)
    return suppress(boxes, scores, rule, floor[0]), quick if usable else None


@pytest.mark.parametrize("levels", [[1], [1, 0.99999994], [0.9, 0.5]])
@pytest.mark.parametrize("most", [10, -1])
def test_equal_scores_are_kept_in_paddles_order(levels, most):
    rng = np.random.default_rng(0)
    corner = rng.uniform(0, 200, (60, 2))
    boxes = np.hstack([corner, corner + 30]).astype("f")
    scores = rng.choice([0, *levels], (60, 4)).astype("f")
    rule = Suppression(score_threshold=0.1, nms_top_k=20, keep_top_k=most, nms_threshold=0.3)
    for rows in rows_either_way(boxes, scores, rule):
        if rows is not None:
            assert_same_rows(rows, plain_nms(boxes, scores, rule))


@pytest.mark.parametrize("best", [1, 0.5, 0.005, 1e-20])
@pytest.mark.parametrize("most", [10, -1])
def test_openvinos_nms_ranks_scores_that_differ_in_their_last_bits(best, most):
    """Left to itself it takes them for ties, and can then sort past the ends of its array."""
    corner = np.arange(50, dtype="f")[:, None].repeat(2, 1) * 20
    boxes = np.hstack([corner, corner + 10])
    steps = np.random.default_rng(0).integers(0, 12, (50, 8), np.int32)
    scores = (np.float32(best).view(np.int32) - steps).view(np.float32)
    rule = Suppression(score_threshold=0, nms_top_k=-1, keep_top_k=most, nms_threshold=0.5)
    _, quick = rows_either_way(boxes, scores, rule)
    np.testing.assert_array_equal(quick, plain_nms(boxes, scores, rule))


@pytest.mark.parametrize("seed", range(24))
def test_openvinos_nms_is_used_only_where_it_gives_paddles_rows(seed):
    rng, least_side = np.random.default_rng(seed), (10, 10, 0.01, -1)[seed % 4]
    corner = rng.uniform(0, 30 if least_side > 1 else 4, (80, 2))
    sides = rng.uniform(least_side, 3 * abs(least_side), (80, 2))
    boxes = np.hstack([corner, corner + sides]).astype("f")
    scores = rng.random((80, 5), np.float32)
    rule = Suppression(
        score_threshold=0.3, nms_top_k=rng.choice([-1, 5, 60]), keep_top_k=rng.choice([-1, 3, 100]),
        normalized=bool(seed & 4), background_label=rng.choice([-1, 0, 2]),
        nms_threshold=rng.choice([0.1, 0.5]),
    )  # fmt: skip
    expected, quick = rows_either_way(boxes, scores, rule)
    assert (quick is not None) == (least_side > 1 or (least_side > 0 and rule.normalized))
    if quick is not None:
        np.testing.assert_array_equal(quick, expected)


def test_openvinos_nms_keeps_paddles_edges_and_leaves_crowds_alone():
    rule = Suppression(score_threshold=0.25, nms_top_k=-1, keep_top_k=-1, nms_threshold=0.5)
    boxes = np.float32([[0, 0, 2, 2], [0, 0, 2, 1], [5, 5, 6, 6], [0, 0, 2, 1.9]])
    expected, quick = rows_either_way(boxes, np.float32([[0.9], [0.8], [0.25], [0.9]]), rule)
    assert quick[:, 2:].tolist() == expected[:, 2:].tolist() == boxes[:2].tolist()
    crowd = np.ones((4, quick_nms.MOST_CANDIDATES // 4 + 1), np.float32)
    assert rows_either_way(boxes, crowd, rule)[1] is None


@pytest.mark.parametrize("skips_cells", [False, True])
@pytest.mark.parametrize("seed", range(8))
def test_yolo_decoding_matches_the_file(seed, skips_cells, monkeypatch):
    monkeypatch.setattr(heads, "_LEAST_MULTIPLICATIONS", 0 if skips_cells else np.inf)
    rng = np.random.default_rng(seed)
    count, classes, rows, columns = rng.integers(1, 6, 4).tolist()
    attrs = {
        "anchors": rng.integers(5, 90, 2 * count).tolist(), "class_num": classes,
        "conf_thresh": 0.3, "downsample_ratio": 16, "clip_bbox": bool(seed & 1),
        "iou_aware": bool(seed & 2), "iou_aware_factor": 0.4, "scale_x_y": 1.0 + 0.05 * (seed & 4),
    }  # fmt: skip
    channels = count * (5 + classes + attrs["iou_aware"])
    features = rng.normal(size=(2, 7, rows, columns)).astype("f")
    weights, bias = (rng.normal(size=(channels, n)).astype("f") / 2 for n in (7, 1))
    x = np.einsum("kc,nchw->nkhw", weights, features[1:]) + bias[..., None]
    g = Graph()
    g.outputs = list(yolo_box(g, g.input("x", x.shape, "float32"), g.tensor([[333, 500]]), **attrs))
    serialise.finish(g)
    session = onnxruntime.InferenceSession(serialise.to_proto(g).SerializeToString())
    (boxes,), (scores,) = session.run(None, {"x": x})

    given = ops.parameter(features.shape, np.float32)
    layer = ops.convolution(given, weights[..., None, None], [1, 1], [0, 0], [0, 0], [1, 1])
    layer = ops.add(layer, bias[None, ..., None]).output(0)
    rule = Suppression(score_threshold=0, nms_top_k=-1, keep_top_k=-1)
    stage = Nms(inputs=["x"], outputs=[], heads=[YoloHead(tensor="x", **attrs)], suppression=rule)
    decoded = decode_heads([layer], stage, 1, np.float32([[500, 333] * 2]), np.float32([0]))
    kinds = {node.get_type_name() for node in model_of(list(decoded), [given]).get_ops()}
    assert ("Convolution" not in kinds) == (skips_cells and not attrs["iou_aware"])
    ours = run(decoded, [given], features)
    np.testing.assert_allclose(ours[0], boxes[scores.any(1)], rtol=1e-5, atol=1e-3)
    np.testing.assert_allclose(ours[1], scores[scores.any(1)], atol=1e-6)
