"""ONNX files with an open height and width, against ONNX Runtime on the file as it came."""

from itertools import cycle, product

import numpy as np
import onnx
import pytest
from onnx import parser

import deploy
from tests.paddle_programs import (
    card_of,
    compile_openvino,
    differences,
    onnxruntime_session,
    run_onnxruntime,
    run_openvino,
)

SIZES = [(7, 11), (12, 8), (5, 21)]
CONSTANTS = """
    int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2}, int64[1] three = {3},
    int64[1] four = {4}, int64[1] back = {-1}, int64[1] first = {-9223372036854775807},
    int64[1] last = {9223372036854775807}, int64 at0 = {0}, int64 at1 = {1}, int64 at2 = {2},
    int64 at3 = {3}, float[2] ones = {1, 1}, float[2, 2, 1, 1] mix = {1, 2, -3, 4}
"""
SIDES = """
    shape = Shape(x)
    lead = Slice(shape, zero, two)
    size = Slice(shape, two, four)
    h = Slice(shape, two, three)
    w = Slice(shape, three, four)
"""


def save(folder, nodes, outputs, opset=18):
    """`nodes` may read the picture x, its sides and the constants."""
    model = parser.parse_model(
        f'<ir_version: 8, opset_import: ["": {opset}]> '
        f"g (float[n, 2, rows, columns] x) => () <{CONSTANTS}> {{ {SIDES} {nodes} }}"
    )
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs)
    onnx.save(model, folder / "in.onnx")
    return folder / "in.onnx"


def picture(size):
    return {"x": np.random.default_rng(0).normal(size=(1, 2, *size)).astype("float32")}


def assert_follows(folder, nodes, outputs, opset=18, is_like_fixed=False):
    """Gives the exported file. `is_like_fixed` compares it with an export for each size instead."""
    source = save(folder, nodes, outputs, opset)
    path = deploy.export(source, folder / "out.onnx", "any")
    ours, compiled = onnxruntime_session(path), compile_openvino(path, card_of(path).restorable)
    for size in SIZES:
        oracle = deploy.export(source, folder / "fixed.onnx", size) if is_like_fixed else source
        feeds = picture(size)
        expected = run_onnxruntime(oracle, feeds)
        assert list(differences(ours.run(None, feeds), expected)) == [], size
        assert list(differences(run_openvino(compiled, feeds), expected)) == [], size
    return path


def each_of(calls):
    """Nodes that give one output for each call, and the outputs' names."""
    names = [f"y{i}" for i in range(len(calls))]
    return " ".join(f"{name} = {call}" for name, call in zip(names, calls, strict=True)), names


def shapes_of(path):
    outputs = onnx.load(path).graph.output
    return [[side.dim_value or None for side in x.type.tensor_type.shape.dim] for x in outputs]


TARGETS = """
    double = Constant <value_floats = [1.0, 1.0, 2.0, 2.0]> ()
    uneven = Constant <value_floats = [1.0, 1.0, 0.5, 1.75]> ()
    fixed = Constant <value_ints = [1, 2, 1, 17]> ()
    twice = Mul(size, two)
    odd = Sub(twice, one)
    computed = Concat <axis = 0> (lead, odd)
"""


CONVENTIONS = "half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners"
ROUNDINGS = "floor", "ceil", "round_prefer_floor", "round_prefer_ceil"
UNEVEN = "uneven", '"", fixed', '"", computed'


def resize(mode, convention, target):
    setting = 'mode = "linear"' if mode == "linear" else f'nearest_mode = "{mode}"'
    return f'Resize <{setting}, coordinate_transformation_mode = "{convention}"> (x, "", {target})'


def test_linear_resizing(tmp_path):
    settings = product(["linear"], CONVENTIONS, ("double", *UNEVEN))
    nodes, names = each_of([resize(*each) for each in settings])
    path = assert_follows(tmp_path, TARGETS + nodes, names)
    # OpenVINO has no operator that is exact for the three that go by uneven scales.
    assert [each.op for each in card_of(path).restorable].count("resize") == len(names) - 3


def test_resizing_a_line_to_an_open_side(tmp_path):
    """As SeaFormer stretches its positions."""
    nodes = """
        table = Constant <value = float[1, 2, 3] {1, 5, 2, -3, 0, 7}> ()
        sizes = Concat <axis = 0> (lead, w)
        y = Resize <mode = "linear"> (table, "", "", sizes)
    """
    assert_follows(tmp_path, nodes, ["y"])


def test_doubling_by_the_nearest_pixel(tmp_path):
    nodes, names = each_of([resize(*x, "double") for x in product(ROUNDINGS, CONVENTIONS[::2])])
    path = assert_follows(tmp_path, TARGETS + nodes, names)
    assert [node.op_type for node in onnx.load(path).graph.node].count("Resize") == 3


def test_uneven_resizing_by_the_nearest_pixel(tmp_path):
    """Where a position falls on a boundary, ONNX Runtime's own rounding errors choose its pixel."""
    settings = zip(product(ROUNDINGS, CONVENTIONS), cycle(UNEVEN))
    nodes, names = each_of([resize(*how, target) for how, target in settings])
    assert_follows(tmp_path, TARGETS + nodes, names, is_like_fixed=True)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_a_size_that_opset_10_spells_as_scales(tmp_path, mode):
    nodes = f"""
        small = MaxPool <kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]> (x)
        small_shape = Shape(small)
        small_size = Slice(small_shape, two, four)
        wanted = Cast <to = 1> (size)
        own = Cast <to = 1> (small_size)
        ratios = Div(wanted, own)
        scales = Concat <axis = 0> (ones, ratios)
        large = Resize <mode = "{mode}"> (small, scales)
        y = Add(large, x)
    """
    assert_follows(tmp_path, nodes, ["y"], opset=10)


def test_pooling(tmp_path):
    windows = [
        f"kernel_shape = [{k}, 3], strides = [{s}, 2], {padding}"
        for k, s in ((2, 2), (3, 2), (2, 3), (3, 3))
        for padding in (
            "ceil_mode = 1",
            "ceil_mode = 1, pads = [1, 1, 1, 1]",
            "pads = [0, 1, 1, 0]",
        )
    ]
    windows += [
        f'kernel_shape = [2, 3], strides = [2, 2], auto_pad = "{kind}"'
        for kind in ("SAME_UPPER", "SAME_LOWER", "VALID")
    ]
    kinds = ("MaxPool <", "AveragePool <", "AveragePool <count_include_pad = 1, ")
    calls = [f"{kind}{window}> (x)" for kind, window in product(kinds, windows)]
    assert_follows(tmp_path, *each_of(calls), opset=19)


def test_transposed_convolutions_that_pad_themselves(tmp_path):
    weights = ", ".join(str(i % 7 - 3) for i in range(24))
    nodes, names = each_of([
        f'ConvTranspose <strides = [2, 1], auto_pad = "{kind}"> (x, taps)'
        for kind in ("SAME_UPPER", "SAME_LOWER", "VALID")
    ])  # fmt: skip
    taps = f"taps = Constant <value = float[2, 2, 3, 2] {{{weights}}}> () "
    assert_follows(tmp_path, taps + nodes, names)


def test_padding_by_counts_that_are_computed(tmp_path):
    """As PyTorch writes it, with the last axis first."""
    nodes, names = each_of([
        f'Pad <mode = "{mode}"> (x, pads)' for mode in ("constant", "edge", "reflect", "wrap")
    ])  # fmt: skip
    counts = """
        right = Mod(w, four)
        bottom = Mod(h, three)
        listed = Concat <axis = 0> (one, right, zero, bottom, zero, zero, zero, zero)
        by_pair = Concat <axis = 0> (back, two)
        pairs = Reshape(listed, by_pair)
        flipped = Slice(pairs, back, first, zero, back)
        turned = Transpose <perm = [1, 0]> (flipped)
        pads = Reshape(turned, back)
    """
    path = assert_follows(tmp_path, counts + nodes, names, opset=19)
    assert shapes_of(path) == [[1, 2, None, None]] * 4


def test_cutting_and_joining(tmp_path):
    nodes = """
        a, b, c = Split <axis = 3, num_outputs = 3> (x)
        half = Div(h, two)
        rest = Sub(h, half)
        parts = Concat <axis = 0> (half, rest)
        top, bottom = Split <axis = 2> (x, parts)
        lower = Slice(x, half, last, two, two)
        mirrored = Slice(x, back, first, three, back)
        edge = Gather <axis = 3> (x, back)
        second = Gather <axis = 2> (x, at1)
        count = Size(x)
        flat = Flatten <axis = 3> (x)
        sums = CumSum(x, at3)
        repeats = Concat <axis = 0> (one, one, half, two)
        tiled = Tile(x, repeats)
        best, places = TopK <axis = 2> (x, half)
        picked = GatherElements <axis = 2> (x, places)
    """
    outputs = "a b c top bottom lower mirrored edge second count flat sums tiled best picked"
    assert_follows(tmp_path, nodes, outputs.split())


def test_tokens_keep_their_channels(tmp_path):
    nodes = """
        as_line = Concat <axis = 0> (zero, zero, back)
        line = Reshape(x, as_line)
        tokens = Transpose <perm = [0, 2, 1]> (line)
        normal = LayerNormalization <epsilon = 0.1> (tokens, ones)
        scores = MatMul(normal, line)
        shares = Softmax(scores)
        mixed = MatMul(shares, tokens)
        area = Mul(h, w)
        also_area = Add(area, zero)
        again = Concat <axis = 0> (one, also_area, back)
        kept = Reshape(mixed, again)
        taller = Add(h, one)
        same = Sub(taller, one)
        as_map = Concat <axis = 0> (one, same, w, back)
        cells = Reshape(kept, as_map)
        planes = Transpose <perm = [0, 3, 1, 2]> (cells)
        y = Conv(planes, mix)
        blank = ConstantOfShape <value = float[1] {2}> (size)
        mean = GlobalAveragePool(x)
        asked = Concat <axis = 0> (back, back, size)
        minus = Constant <value_ints = [-1, -1, -1, -1]> ()
        units = Constant <value_ints = [1, 1, 1, 1]> ()
        is_kept = Equal(asked, minus)
        wide = Where(is_kept, units, asked)
        spread = Expand(mean, wide)
    """
    path = assert_follows(tmp_path, nodes, ["y", "spread", "blank"])
    assert shapes_of(path)[:2] == [[1, 2, None, None]] * 2


def test_normalising_across_open_channels_is_refused(tmp_path):
    nodes = "turned = Transpose <perm = [0, 2, 1, 3]> (x) y = LRN <size = 3> (turned)"
    with pytest.raises(deploy.ModelError, match=r"LRN .*axis 1"):
        deploy.export(save(tmp_path, nodes, ["y"]), tmp_path / "out.onnx", "any")


def test_a_scale_from_the_pixels_is_refused(tmp_path):
    nodes = """
        axes = Concat <axis = 0> (zero, two, three)
        most = ReduceMax <keepdims = 0> (x, axes)
        scales = Concat <axis = 0> (ones, most)
        y = Resize(x, "", scales)
    """
    with pytest.raises(deploy.ModelError, match=r"Resize .*computed scale"):
        deploy.export(save(tmp_path, nodes, ["y"]), tmp_path / "out.onnx", "any")
