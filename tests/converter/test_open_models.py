"""Graphs whose height and width are left open, against live Paddle at several sizes."""

from collections import Counter
from itertools import product

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from paddle.vision import ops

import deploy
from deploy.backend.graph.editing import extract, fold_constants
from deploy.backend.graph.restore import restore_operators
from deploy.backend.openvino_api import core
from deploy.converter.graph import compose, serialise
from deploy.converter.graph.builder import Graph
from deploy.converter.lower import lower
from deploy.converter.paddle import folder
from deploy.converter.passes import optimise
from deploy.converter.readouts.stages import restorable_in
from deploy.evaluation.verify.paddle_runner import PaddleOracle
from tests.paddle_programs import (
    assert_matches_paddle,
    card_of,
    differences,
    graph_in,
    multiclass_nms,
    onnxruntime_session,
    run_openvino,
    save_program,
)

CHANNELS = 4
CASES = []


def case(*sizes, graph_format="json"):
    return lambda build: CASES.append(pytest.param(build, sizes, graph_format, id=build.__name__))


def sides(x):
    return paddle.shape(x)[2], paddle.shape(x)[3]


@case((2, 7), (26, 3), (4, 6))
def resizing(b, x):
    height, width = sides(x)
    for mode, corners, align_mode in [
        ("bilinear", False, 0), ("bilinear", False, 1), ("bilinear", True, 0), ("nearest", False, 0)
    ]:  # fmt: skip
        for target in [
            {"size": [height * 2, width + 6]}, {"size": [1, 46]}, {"scale_factor": 3},
            {"scale_factor": 0.5}, {"scale_factor": [1.1, 1.2]},
        ]:  # fmt: skip
            yield F.interpolate(
                x, mode=mode, align_corners=corners, align_mode=align_mode, **target
            )
    yield F.interpolate(x, [height + 3, 1], mode="bicubic")
    yield F.interpolate(x, None, 1.5, "bicubic", True)
    yield F.interpolate(x.flatten(2), [9], mode="linear", data_format="NCW")
    yield F.interpolate(b.weights(1, 2, 3, 3), [height, width], mode="bilinear")


@case((7, 14), (26, 2), (14, 26), (41, 47), (3, 5), graph_format="pdmodel")
def nearest_picks_paddles_pixel_on_a_boundary(b, x):
    height, width = sides(x)
    for size in ([height * 2, width * 2 - 1], [22, 46], [82, 94], [height * 41, width]):
        yield F.interpolate(x, size)
    for size in ([height * 2, width * 2], [height * 2 - 1, 23]):
        yield b.op(
            "nearest_interp_v2", X=x, interp_method="nearest", align_corners=True,
            OutSize=paddle.stack([paddle.full([], side, "int32") for side in size]),
        )  # fmt: skip


@case((1, 1), (2, 7), (9, 4), (6, 12))
def pooling(b, x):
    for window, ceil_mode in product([(2, 2, 0), (3, 2, 1), ([3, 2], [3, 1], [0, 1])], (0, 1)):
        yield F.max_pool2d(x, *window, ceil_mode=bool(ceil_mode))
        for exclusive in (True, False):
            yield F.avg_pool2d(x, *window, bool(ceil_mode), exclusive)
    yield F.max_pool2d(x, 3, 2, ceil_mode=True), F.max_pool2d(x, 3, 2, 1, return_mask=True)
    for window in [(3, 2), (2, 1), (2, 4)]:
        yield F.max_pool2d(x, *window, "SAME"), F.avg_pool2d(x, *window, "SAME")
        yield F.avg_pool2d(x, *window, "SAME", exclusive=False)
    for size in (1, 3, [2, 6]):
        yield F.adaptive_avg_pool2d(x, size), F.adaptive_max_pool2d(x, size)
    yield F.adaptive_avg_pool2d(x, [side + 1 for side in sides(x)])


@case((1, 1), (2, 7), (9, 4))
def convolutions(b, x):
    for kernel, stride in [(3, 2), (4, 1), (1, 2), (2, 4)]:
        yield F.conv2d(x, b.weights(2, CHANNELS, kernel, kernel), None, stride, "SAME")
    for kernel, stride in [(4, 4), (2, 3)]:  # larger than the smallest pictures
        yield F.conv2d(x, b.weights(2, CHANNELS, kernel, kernel), None, stride)
    weights, (height, width) = b.weights(CHANNELS, 2, 3, 3), sides(x)
    yield F.conv2d_transpose(x, weights, None, 2, 1, 1)
    yield F.conv2d_transpose(x, weights, None, 2, "SAME")
    yield F.conv2d_transpose(x, weights, None, 2, 1, output_size=[height * 2, width * 2 - 1])
    yield F.unfold(x, [3, 2], [2, 1], 1)
    offsets, mask = (F.conv2d(x, b.weights(n, CHANNELS, 1, 1), stride=2) for n in (36, 18))
    yield ops.deform_conv2d(x, offsets, b.weights(2, CHANNELS, 3, 3), None, 2, 1, 1, 2, mask=mask)


@case((2, 2), (6, 4), (4, 10))
def rearranging(b, x):
    height, width = sides(x)
    tokens = x.flatten(2).transpose([0, 2, 1])
    planes = tokens.transpose([0, 2, 1]).reshape([1, -1, height, width])
    yield F.conv2d(planes, b.weights(2, CHANNELS, 1, 1)), x.reshape([0, 0, width, height])
    windows = x.reshape([1, CHANNELS, height // 2, 2, width // 2, 2]).transpose([0, 2, 4, 3, 5, 1])
    yield windows.reshape([-1, 4, CHANNELS]).reshape([1, height // 2, width // 2, 2, 2, -1])
    yield F.conv2d(x.reshape([1, -1, height * 2, width // 2]), b.weights(2, CHANNELS, 1, 1))
    yield F.pixel_shuffle(x, 2), F.channel_shuffle(x, 2)
    yield x.split(2, 2), x.split([1, -1], 3), x.split([width // 2, -1], 3)
    yield x[:, :, 1:, : width - 1], x[:, :, : height - 1][:, :, :1].squeeze(2)
    yield x[:, :, :1].expand_as(x), x.tile([1, 1, 2, height])
    yield paddle.meshgrid(paddle.arange(height), paddle.arange(1, width * 7, 7))
    yield paddle.linspace(-1, 1, width), paddle.linspace(2, 3, height - 1)


@case((1, 1), (5, 3), (4, 9), graph_format="pdmodel")
def boxes(b, x):
    picture = F.interpolate(x, scale_factor=8)
    yield ops.prior_box(x, picture, [9.0], [20.0], [2.0], flip=True, clip=True)
    head = F.conv2d(x, b.weights(14, CHANNELS, 1, 1) * 0.4)
    corners, scores = ops.yolo_box(head, b.constant([[50, 70]], "int32"), [9, 5, 4, 7], 2, 0.1, 8)
    scores = scores.transpose([0, 2, 1])
    yield corners, scores, multiclass_nms(corners, scores, nms_top_k=9, keep_top_k=12)[0]
    yield ops.matrix_nms(corners, scores, 0.05, 0.05, 20, 10, background_label=-1)[0]
    anchors, variances = b.op(
        "anchor_generator", "Anchors Variances", Input=x, anchor_sizes=[16.0, 40.0],
        aspect_ratios=[0.5, 2.0], variances=[1.0, 1.0, 0.5, 0.5], stride=[8.0, 12.0], offset=0.5,
    )  # fmt: skip
    deltas = F.conv2d(x, b.weights(16, CHANNELS, 1, 1) * 0.2)
    rois, _, count = ops.generate_proposals(
        x, deltas, b.constant([[50, 70]]), anchors, variances, 30, 10, return_rois_num=True
    )
    yield anchors, variances, rois, ops.roi_align(x, rois, count, 2, 1 / 8)


def lowered(place):
    """The program's oracle, and its graph with the picture's sides open."""
    program = folder.read_model(files := folder.locate(place))
    shapes = {
        name: (1, x.shape[1], None, None) if len(x.shape) == 4 else (1, *x.shape[1:])
        for name, x in program.inputs.items()
    }
    g = lower(program, shapes)
    optimise(g)
    serialise.finish(g)
    return PaddleOracle(files, program), g


def compiled(data, hints=(), shapes=None):
    model = core().read_model(data)
    if shapes:
        model.reshape(shapes)
    restore_operators(model, hints)
    return core().compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})


def runs(g, all_feeds):
    """A runtime's name, the number of the feeds, and the outputs. The last size is also fixed."""
    data, hints = serialise.to_proto(g).SerializeToString(), restorable_in(g)
    session, plain, restored = onnxruntime_session(data), compiled(data), compiled(data, hints)
    for number, feeds in enumerate(all_feeds):
        yield "ONNX Runtime", number, session.run(None, feeds)
        yield "OpenVINO", number, run_openvino(plain, feeds)
        yield "restored", number, run_openvino(restored, feeds)
    fixed = compiled(data, hints, {name: x.shape for name, x in feeds.items()})
    yield "restored at one size", number, run_openvino(fixed, feeds)


@pytest.mark.parametrize(("build", "sizes", "graph_format"), CASES)
def test_operators_match_paddle_at_every_size(tmp_path, build, sizes, graph_format):
    save_program(
        lambda b: build(b, b.input(0, shape=[1, CHANNELS, -1, -1])), tmp_path, graph_format
    )
    oracle, g = lowered(graph_in(tmp_path))
    rng = np.random.default_rng(0)
    feeds = [{"x0": rng.standard_normal((1, CHANNELS, *size), np.float32)} for size in sizes]
    expected = [list(oracle(each).values()) for each in feeds]
    problems = [
        f"{runtime} at {sizes[number]}: {line}"
        for runtime, number, found in runs(g, feeds)
        for line in differences(found, expected[number])
    ]
    assert not problems, "\n".join(problems)


def test_a_window_may_be_larger_than_a_fixed_picture(tmp_path):
    def build(b):
        yield F.conv2d(b.normal(1, 2, 3, 9), b.weights(2, 2, 4, 4), None, 4)

    assert_matches_paddle(tmp_path, save_program(build, tmp_path, "json"))


def test_a_segmenter_matches_paddle_from_one_pixel_up(shared_model):
    oracle, g = lowered(shared_model("trained_humanseg_lite"))
    (name,), rng = oracle.inputs, np.random.default_rng(0)
    sizes = [(1, 1), (2, 7), (37, 53)]
    feeds = [{name: rng.standard_normal((1, 3, *size), np.float32)} for size in sizes]
    expected = [list(oracle(each).values()) for each in feeds]
    for runtime, number, found in runs(g, feeds):
        assert list(differences(found, expected[number], 1e-3)) == [], runtime


def network_of(path, size):
    """The operators of the device's network at one size."""
    card, model = card_of(path), core().read_model(path)
    model.reshape({card.pixels: [1, 3, *size]})
    restore_operators(model, card.restorable)
    network = extract(model, card.stages[0].inputs, card.stages[0].outputs)
    fold_constants(network)
    assert not network.is_dynamic()
    kinds = Counter(node.get_type_name() for node in network.get_ops())
    return {kind: count for kind, count in kinds.items() if kind not in ("Constant", "Result")}


def plan_of(card):
    """The card's stages and readout, without the names of tensors."""
    stages = [(x.kind, getattr(x, "rows", 0), len(getattr(x, "heads", ()))) for x in card.stages]
    return stages, card.readout.model_dump(exclude={"tensors"})


@pytest.mark.parametrize("name", ["v1_fastscnn", "v1_faster_rcnn_fpn", "v2_ppyolo_tiny"])
def test_at_one_size_an_open_file_is_the_fixed_one(shared_model, tmp_path, name):
    size = (160, 224)
    opened = deploy.export(shared_model(name), tmp_path / "open.onnx", "any")
    fixed = deploy.export(shared_model(name), tmp_path / "fixed.onnx", size)
    assert plan_of(card_of(opened)) == plan_of(card_of(fixed))
    assert network_of(opened, size) == network_of(fixed, size)

    # The host is given the shape of a feature map where it needs no more.
    def maps_given(path):
        card, model = card_of(path), core().read_model(path)
        network = extract(model, card.stages[0].inputs, card.stages[0].outputs)
        return sum(port.element_type.is_real() for port in network.outputs)

    assert maps_given(opened) == maps_given(fixed)


def test_a_shape_is_sized_unless_values_decide_it():
    g = Graph()
    x = g.input("x", (1, 6, None, None), "float32")
    height, width = compose.sides_of(x)[2:]
    assert x.reshape(1, -1, width, height).shape == (1, 6, None, None)
    assert x.length(2) is height
    assert x.slice(2, 0, width).is_sized
    assert g.range(height * width).is_sized
    positive = g.nonzero(x.reshape(-1) > 0)
    assert not positive.is_sized
    assert not x.slice(2, 0, positive.length()).is_sized
    assert not g.range(g.vector([g.ReduceMax(x)])).is_sized
