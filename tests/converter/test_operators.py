"""Every operator against live Paddle, in ONNX Runtime and in OpenVINO."""

import numpy as np
import paddle
import pytest
from paddle.base.proto import framework_pb2
from paddle.vision import ops

import deploy
from deploy.converter.lower import CONTROL_FLOW
from deploy.converter.ops import LOWERINGS
from deploy.converter.paddle import folder
from deploy.converter.paddle.legacy_ops import RULES
from tests.converter.cases import CASES
from tests.converter.cases.detection import random_boxes
from tests.converter.open_sides import assert_matches_when_open
from tests.paddle_programs import (
    assert_matches_paddle,
    differences,
    graph_in,
    multiclass_nms,
    run_everywhere,
    run_paddle,
    save_program,
)


def parse(path):
    return framework_pb2.ProgramDesc.FromString(path.read_bytes())


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """Each case's folder and input data, built once."""
    programs = {}

    def save(*case):
        if case not in programs:
            place = tmp_path_factory.mktemp(case[0].__name__)
            programs[case] = place, save_program(case[0], place, *case[1:])
        return programs[case]

    return save


@pytest.mark.parametrize(("case", "graph_format", "seed"), CASES)
def test_matches_paddle(saved, case, graph_format, seed):
    place, feeds = saved(case, graph_format, seed)
    expected = assert_matches_paddle(place, feeds)
    if seed == 0:
        assert_matches_when_open(case.__name__, place, feeds, expected)


# Operators that Paddle 3 no longer runs: what stands in for each, and the attributes it had.
RETIRED = {
    "flatten": (lambda b, x: b.op("flatten2", "Out XShape", X=x, axis=2)[0], {}),
    "squeeze": (lambda b, x: x.squeeze(1), {}),
    "unsqueeze": (lambda b, x: x.unsqueeze([1, 3]), {}),
    "transpose": (lambda b, x: x.transpose([0, 3, 1, 2]), {}),
    "fill_zeros_like": (lambda b, x: paddle.zeros_like(x), {}),
    "sync_batch_norm": (
        lambda b, x: paddle.nn.functional.batch_norm(x, *(b.constant([v]) for v in (1, 2, 3, 4))),
        {},
    ),
    "pad2d": (
        lambda b, x: paddle.nn.functional.pad(x, [1, 2, 3, 0], "reflect"),
        {"paddings": [3, 0, 1, 2]},
    ),
    "multiclass_nms2": (
        lambda b, x: multiclass_nms(b.input(random_boxes(b, 2, 5)), x[:, 0])[:2],
        {},
    ),
}
STOOD_IN_FOR = {
    "flatten2": "flatten", "squeeze2": "squeeze", "unsqueeze2": "unsqueeze",
    "transpose2": "transpose", "fill_any_like": "fill_zeros_like", "batch_norm": "sync_batch_norm",
    "pad3d": "pad2d", "multiclass_nms3": "multiclass_nms2",
}  # fmt: skip


@pytest.mark.parametrize("name", RETIRED)
def test_a_retired_operator_matches_its_successor(tmp_path, name):
    build, attrs = RETIRED[name]
    feeds = save_program(lambda b: [build(b, b.normal(2, 1, 4, 5))], tmp_path, "pdmodel")
    expected, program = run_paddle(tmp_path, feeds), parse(graph_in(tmp_path))
    operators = program.blocks[0].ops
    (operator,) = [op for op in operators if STOOD_IN_FOR.get(op.type) == name]
    operator.type = name
    for attr in operator.attrs:
        if attr.name in attrs:
            attr.ints[:] = attrs[attr.name]
    if name == "pad2d":  # it needs no third axis around it
        next(attr for attr in operator.attrs if attr.name == "value").name = "pad_value"
        for op in operators:
            if op.type in ("squeeze2", "unsqueeze2"):
                op.type = "assign"
                op.ClearField("attrs")
    graph_in(tmp_path).write_bytes(program.SerializeToString())
    path = deploy.export(graph_in(tmp_path), tmp_path / "model.onnx")
    for _, found in run_everywhere(path, feeds):
        assert list(differences(found, expected)) == []


def test_every_operator_has_a_case(saved):
    lowered, restated = {RULES[name].type for name in RETIRED}, set(RETIRED)
    for case in CASES:
        graph = graph_in(saved(*case)[0])
        lowered |= {op.type for op in folder.read_graph(folder.locate(graph)).body.pruned().walk()}
        if graph.suffix == ".pdmodel":
            restated |= {op.type for block in parse(graph).blocks for op in block.ops}
    assert (sorted({*LOWERINGS, *CONTROL_FLOW} - lowered), sorted(set(RULES) - restated)) == (
        [],
        [],
    )


def test_an_aligned_roi_without_area_gives_zeros(tmp_path):
    """Paddle's CPU kernel gives 0/0 here, and its GPU kernel 0."""

    def case(b):
        rois, count = b.input([[2, 2, 2, 2], [1, 3, 6, 3]]), b.input([2], "int32")
        yield ops.roi_align(b.normal(1, 2, 8, 8), rois, count, 2)

    feeds = save_program(case, tmp_path, "json")
    results = dict(run_everywhere(deploy.export(graph_in(tmp_path), tmp_path / "m.onnx"), feeds))
    for runtime in ("ONNX Runtime", "OpenVINO"):
        np.testing.assert_array_equal(results[runtime][0], np.zeros((2, 2, 2, 2)))


def endless_count(b):
    return paddle.static.nn.while_loop(lambda x: x < 9, lambda x: x * 2, [b.uniform(1) + 1])


REFUSALS = {
    "nms_eta=0.9": lambda b: multiclass_nms(
        b.uniform(1, 5, 4), b.uniform(1, 2, 5), nms_eta=0.9, nms_threshold=0.7
    ),
    "eta=0.5": lambda b: ops.generate_proposals(
        b.normal(1, 1, 2, 2), b.normal(1, 4, 2, 2), b.input([[9, 9]]), b.normal(2, 2, 1, 4),
        b.normal(2, 2, 1, 4), nms_thresh=0.7, eta=0.5, return_rois_num=True,
    )[0],
    "at a batch of 1": lambda b: ops.roi_align(
        b.normal(2, 1, 4, 4), b.uniform(2, 4), b.input([1, 1], "int32"), 2
    ),
    "encode_center_size": lambda b: ops.box_coder(b.uniform(3, 4), [1.0] * 4, b.uniform(2, 4)),
    "training mode": lambda b: paddle.nn.functional.dropout(b.normal(3), 0.5, training=True),
    "the attribute decimals=2": lambda b: paddle.round(b.normal(3), 2),
    "depends on the data": endless_count,
    "reduction add of a number of values that depends": lambda b: paddle.index_put(
        x := b.normal(4), (x > 0,), x[x > 0], accumulate=True
    ),
    "positions of a max pooling": lambda b: paddle.nn.functional.adaptive_max_pool2d(
        b.normal(1, 1, 5, 5), 2, return_mask=True
    )[1],
    "not supported: digamma ×1, lgamma ×2": lambda b: b.normal(3).lgamma().digamma().lgamma(),
}  # fmt: skip


@pytest.mark.parametrize("cause", REFUSALS)
def test_what_cannot_be_exact_is_refused_by_name(tmp_path, cause):
    save_program(lambda b: [REFUSALS[cause](b)], tmp_path, "json")
    if cause == "training mode":  # saving switches it off
        graph = graph_in(tmp_path)
        graph.write_text(graph.read_text().replace('true},"N":"is_test"', 'false},"N":"is_test"'))
    with pytest.raises(deploy.ModelError, match=cause):
        deploy.export(graph_in(tmp_path), tmp_path / "model.onnx")


@pytest.mark.parametrize(
    ("name", "value", "is_refused"),
    [
        ("new_switch", 0, True),
        ("cut_threshold", 3, True),
        ("decimals", 0, True),  # it is ignored, but for another operator
        ("out_threshold", 3, False),
        ("X0_threshold", 3, False),
    ],
)
def test_an_unknown_attribute_is_refused_whatever_its_value(tmp_path, name, value, is_refused):
    feeds = save_program(lambda b: [b.normal(3).tanh()], tmp_path, "pdmodel")
    program = parse(graph_in(tmp_path))
    next(op for op in program.blocks[0].ops if op.type == "tanh").attrs.add(
        name=name, type=0, i=value
    )
    graph_in(tmp_path).write_bytes(program.SerializeToString())
    if is_refused:
        with pytest.raises(deploy.ModelError, match=f"tanh .* the attribute {name}={value}"):
            assert_matches_paddle(tmp_path, feeds)
    else:
        assert_matches_paddle(tmp_path, feeds)


@pytest.mark.parametrize("bug", [AttributeError, TypeError])
def test_a_bug_in_a_lowering_is_not_blamed_on_the_size(tmp_path, monkeypatch, bug):
    def faulty(g, x):
        raise bug("a slip")

    save_program(lambda b: [b.normal(1, 3, 8, 8).tanh()], tmp_path, "json")
    monkeypatch.setitem(LOWERINGS, "tanh", faulty)
    with pytest.raises(deploy.ModelError, match=r"a slip.*bug in openvino-deploy") as raised:
        deploy.export(graph_in(tmp_path), tmp_path / "model.onnx", 16)
    assert "--size" not in str(raised.value)


def test_a_pyramid_whose_top_is_below_its_bottom_is_refused(tmp_path):
    def case(b):
        yield ops.distribute_fpn_proposals(b.uniform(3, 4), 2, 5, 4, 224)[:2]

    save_program(case, tmp_path, "pdmodel")
    program = parse(graph_in(tmp_path))
    for attr in (attr for op in program.blocks[0].ops for attr in op.attrs):
        if attr.name == "max_level":
            attr.i = 1
    graph_in(tmp_path).write_bytes(program.SerializeToString())
    with pytest.raises(deploy.ModelError, match="max_level 1 is below min_level 2"):
        deploy.export(graph_in(tmp_path), tmp_path / "model.onnx")
