"""Each rewrite fires where it should, nowhere else, and leaves Paddle's result as it was."""

from collections import Counter

import numpy as np
import onnx
import paddle
import paddle.nn.functional as F
import pytest

from deploy.backend.graph.restore import restore_operators
from deploy.backend.openvino_api import core
from tests.paddle_programs import (
    FORMATS,
    assert_matches_paddle,
    card_of,
    compile_openvino,
    save_program,
)

EPSILON = 1e-3  # large, so that losing it shows


def total(x, axes, keepdim=True):
    return paddle.sum(paddle.square(x), axes, keepdim=keepdim)


def length(b, x, axis):
    if b.is_json:
        return paddle.linalg.vector_norm(x, 2, axis, keepdim=True)
    return b.op("p_norm", X=x, porder=2.0, axis=axis, keepdim=True)


def norm(b, x, axis):
    if b.is_json:
        return paddle._C_ops.norm(x, axis, EPSILON, True)[0]
    return b.op("norm", "Out Norm", X=x, axis=axis, epsilon=EPSILON)[0]


def at_least(x, least):
    return paddle.maximum(x, paddle.full([1], least))


# Each with the epsilon and the mode that OpenVINO's operator must get.
FORMS = {
    "rsqrt": (lambda b, x, axes: x * paddle.rsqrt(total(x, axes)), 0, "add"),
    "sqrt": (lambda b, x, axes: x / paddle.sqrt(total(x, axes)), 0, "add"),
    "max_rsqrt": (lambda b, x, a: paddle.rsqrt(at_least(total(x, a), EPSILON)) * x, EPSILON, "max"),
    "max_sqrt": (lambda b, x, a: x / paddle.sqrt(at_least(total(x, a), EPSILON)), EPSILON, "max"),
    "add_sqrt": (lambda b, x, axes: x / paddle.sqrt(total(x, axes) + EPSILON), EPSILON, "add"),
    "clip_pow": (
        lambda b, x, a: x / (x**2).sum(a, keepdim=True).clip(EPSILON) ** 0.5, EPSILON, "max"
    ),
    "unsqueezed": (
        lambda b, x, a: x / total(x, a, False).sqrt().unsqueeze(sorted(i % x.ndim for i in a)),
        0, "add",
    ),
    "p_norm": (lambda b, x, a: x / at_least(length(b, x, a[0]), EPSILON**0.5), EPSILON, "max"),
    "norm": (lambda b, x, axes: norm(b, x, axes[0]), EPSILON, "add"),
}  # fmt: skip
LAYOUTS = [
    ((3, 8), [1]), ((3, 8), [-1]), ((3, 4, 5), [1, 2]), ((3, 4, 5), [-2]), ((3, 4, 2, 5), [1]),
    ((3, 2, 5, 4), [-1]), ((3, 4, 2, 5), [-2, -1]), ((3, 4, 2, 5), [1, 2, 3]),
]  # fmt: skip


def converted(case, folder, graph_format="json"):
    """How often each ONNX operator occurs in the export, which must match Paddle."""
    assert_matches_paddle(folder, save_program(case, folder, graph_format))
    return Counter(node.op_type for node in onnx.load(folder / "model.onnx").graph.node)


def restorable(folder):
    return card_of(folder / "model.onnx").restorable


@pytest.mark.parametrize("graph_format", FORMATS)
@pytest.mark.parametrize("form", FORMS)
def test_l2_normalisation_becomes_one_operator(tmp_path, form, graph_format):
    spell, epsilon, mode = FORMS[form]

    def case(b):
        for shape, axes in LAYOUTS:
            # An ordinary vector, one near epsilon, and a zero vector.
            sizes = np.reshape([1, 0.01, 0], [3] + [1] * (len(shape) - 1))
            yield spell(b, b.input(b.rng.normal(size=shape) * sizes), axes)

    converted(case, tmp_path, graph_format)
    found = [(x.op, x.attrs["epsilon"], x.attrs["mode"]) for x in restorable(tmp_path)]
    assert found == [("normalize_l2", pytest.approx(epsilon), mode)] * len(LAYOUTS)
    model = core().read_model(tmp_path / "model.onnx")
    restore_operators(model, restorable(tmp_path))
    kinds = Counter(node.get_type_name() for node in model.get_ops())
    assert (kinds["NormalizeL2"], kinds["ReduceSum"]) == (len(LAYOUTS), 0)


def test_a_zero_vector_without_epsilon_gives_nan_as_in_paddle(tmp_path):
    def case(b):
        yield FORMS["sqrt"][0](b, b.input(np.zeros((1, 4))), [1])

    feeds = save_program(case, tmp_path, "json")
    assert np.isnan(assert_matches_paddle(tmp_path, feeds)[0]).all()
    assert np.isnan(compile_openvino(tmp_path / "model.onnx", restorable(tmp_path))(feeds)[0]).all()


def test_what_only_resembles_l2_normalisation_is_left_alone(tmp_path):
    def case(b):
        x, other = b.normal(4, 4), b.normal(4, 4)
        read_twice = paddle.sqrt(total(x, [1]))
        yield x / read_twice, read_twice
        yield other / paddle.sqrt(total(x, [1]))
        yield x / paddle.sqrt(total(x, [1], keepdim=False))  # divides each column by a row's length
        yield x / paddle.sqrt(total(x, [1]).clip(0.1, 2.0))
        yield x / paddle.sqrt(total(x, [1]) + b.constant([[1], [2], [3], [4]]))

    converted(case, tmp_path)
    assert restorable(tmp_path) == []


def test_hard_swish_is_recognised_in_each_spelling(tmp_path):
    def case(b):
        x = b.normal(2, 9, spread=4)
        yield F.hardswish(x), x * F.hardsigmoid(x), x * F.relu6(x + 3) / 6, F.relu6(x + 3) / 6 * x
        yield x * (x / 6 + 0.5).clip(0, 1)
        yield x * F.hardsigmoid(x, 0.2), x * F.relu6(x + 2) / 6

    converted(case, tmp_path)
    assert [each.op for each in restorable(tmp_path)] == ["hard_swish"] * 5 + ["hard_sigmoid"]


@pytest.mark.parametrize("convolve", [F.conv2d, F.conv2d_transpose])
def test_batch_norm_and_bias_are_folded_into_the_convolution(tmp_path, convolve):
    def case(b):
        y = convolve(b.normal(1, 4, 5, 5), b.weights(4, 2, 3, 3), b.weights(4), groups=2)
        yield F.batch_norm(y, b.weights(4), b.constant([1, 2, 3, 4]), b.weights(4), b.weights(4))

    assert converted(case, tmp_path).total() == 1


def test_a_scale_is_not_folded_where_that_would_change_another_value(tmp_path):
    def case(b):
        x = b.normal(1, 4, 6, 6)
        read_twice = F.conv2d(x, b.weights(4, 4, 3, 3))
        yield read_twice * b.weights(4, 1, 1), read_twice
        yield F.conv2d(x, b.weights(4, 4, 3, 3)) * b.weights(4)  # by column, not by channel

    assert converted(case, tmp_path)["Mul"] == 2


@pytest.mark.parametrize(("outputs", "padding", "left"), [(2, 0, 1), (64, 0, 2), (2, 1, 2)])
def test_a_pointwise_convolution_is_merged_where_that_is_exact_and_cheaper(
    tmp_path, outputs, padding, left
):
    def case(b):
        y = F.conv2d(b.normal(1, 4, 7, 7), b.weights(6, 4, 3, 3), b.weights(6), 2, 1)
        yield F.conv2d(y, b.weights(outputs, 6, 1, 1), b.weights(outputs), padding=padding)

    assert converted(case, tmp_path) == {"Conv": left}
