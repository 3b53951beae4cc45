"""YOLO files with open sides, whose grids are computed as PyTorch's exporter writes them."""

import numpy as np
import onnx
import pytest
import yaml
from onnx import numpy_helper, parser

import deploy
from tests.paddle_programs import card_of, differences, run_everywhere, run_onnxruntime

HEAD = """
    pooled = AveragePool <kernel_shape = [8, 8], strides = [8, 8]> (images)
    head = Conv(pooled, weights)
"""
BOXES = """
    shape = Shape(head)
    h = Gather(shape, at2)
    w = Gather(shape, at3)
    size = Slice(shape, two, four)
    across = Range(at0, w, at1)
    down = Range(at0, h, at1)
    column = Unsqueeze(down, one)
    xs = Expand(across, size)
    ys = Expand(column, size)
    x_line = Reshape(xs, line)
    y_line = Reshape(ys, line)
    cells = Concat <axis = 1> (x_line, y_line)
    grid = Cast <to = 1> (cells)
    flat = Reshape(head, lines)
    shares = Sigmoid(flat)
    within, growth, scores = Split <axis = 1> (shares, parts)
    places = Add(within, grid)
    centres = Mul(places, stride)
    sides = Mul(growth, anchor)
    wide = Concat <axis = 1> (centres, sides, scores)
"""
# The nodes, the output's shape, and what the config must say.
ENDINGS = {
    "yolov8": (BOXES + "y = Identity(wide)", "n, 8, candidates", {"labels": [*"abcd"]}),
    "yolov5": (BOXES + "y = Transpose <perm = [0, 2, 1]> (wide)", "n, candidates, 8", {}),
    "yolov3": ("y = Identity(head)", "n, 8, rows, columns", {"anchors": [[12, 18]]}),
}


def source(folder, layout):
    nodes, shape, _ = ENDINGS[layout]
    model = parser.parse_model(f"""
        <ir_version: 8, opset_import: ["": 17]>
        g (float[n, 3, height, width] images) => (float[{shape}] y) <
            int64 at0 = {{0}}, int64 at1 = {{1}}, int64 at2 = {{2}}, int64 at3 = {{3}},
            int64[1] one = {{1}}, int64[1] two = {{2}}, int64[1] four = {{4}},
            int64[3] line = {{1, 1, -1}}, int64[3] lines = {{0, 8, -1}},
            int64[3] parts = {{2, 2, 4}}, float stride = {{8}}, float anchor = {{20}}
        > {{ {HEAD} {nodes} }}""")
    weights = np.random.default_rng(0).normal(size=(8, 3, 1, 1)).astype("float32")
    model.graph.initializer.append(numpy_helper.from_array(weights, "weights"))
    onnx.save(model, folder / "theirs.onnx")
    return folder / "theirs.onnx"


@pytest.mark.parametrize(
    ("layout", "keep_opset"), [*((name, False) for name in ENDINGS), ("yolov8", True)]
)
def test_an_open_file_is_read_as_a_fixed_one_is(layout, keep_opset, tmp_path, caplog):
    theirs = source(tmp_path, layout)

    def export(name, **settings):
        config = {"task": "detection", "labels": [*"abc"]} | ENDINGS[layout][2] | settings
        (tmp_path / "own.yml").write_text(yaml.safe_dump(config))
        size = None if "size" in settings else "any"
        options = {"config": tmp_path / "own.yml", "keep_opset": keep_opset}
        return deploy.export(theirs, tmp_path / name, size, **options)

    opened = export("open.onnx")
    assert f" as {layout}: " in caplog.text
    ours, fixed = card_of(opened), card_of(export("fixed.onnx", size=[40, 72]))
    assert (ours.preprocess.size, fixed.preprocess.size) == (None, (40, 72))
    assert (ours.cannot_predict, ours.readout) == (None, fixed.readout)
    assert ours.stages[-1] == fixed.stages[-1]
    feeds = {"images": np.random.default_rng(0).random((1, 3, 56, 24), "float32")}
    for _, found in run_everywhere(opened, feeds):
        assert list(differences(found, run_onnxruntime(theirs, feeds))) == []
