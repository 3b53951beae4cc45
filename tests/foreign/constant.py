"""Small files with known answers: their outputs are the same for every picture."""

import numpy as np
import onnx
import yaml
from onnx import helper, numpy_helper

import deploy

SIDE, FLOAT = 64, onnx.TensorProto.FLOAT
# A letterbox halves it, and puts 16 rows above it.
PICTURE = np.zeros((64, 128, 3), np.uint8)


def source(folder, outputs, more_inputs=(), **metadata):
    nodes = [
        helper.make_node("ReduceMean", ["image"], ["mean"], keepdims=0),
        helper.make_node("Mul", ["mean", "tiny"], ["zero"]),
        *(helper.make_node("Add", [f"{name}_value", "zero"], [name]) for name in outputs),
    ]
    values = {"tiny": 1e-30} | {f"{name}_value": x for name, x in outputs.items()}
    inputs = {"image": [1, 3, SIDE, SIDE]} | {name: [1, 2] for name in more_inputs}
    graph = helper.make_graph(
        nodes,
        "constant",
        [helper.make_tensor_value_info(name, FLOAT, shape) for name, shape in inputs.items()],
        [helper.make_tensor_value_info(name, FLOAT, np.shape(x)) for name, x in outputs.items()],
        [numpy_helper.from_array(np.asarray(x, "f"), name) for name, x in values.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    helper.set_model_props(model, {key: str(value) for key, value in metadata.items()})
    onnx.save(model, folder / "theirs.onnx")
    return folder / "theirs.onnx"


def ultralytics(task, names="ab", **more):
    return {"task": task, "imgsz": [SIDE, SIDE], "names": dict(enumerate(names))} | more


def candidates(*rows, count=84, scale=1):
    """These, among faint ones of a centre and a size all over the canvas."""
    rng, table = np.random.default_rng(0), np.full((count, len(rows[0])), 1e-4)
    table[:, :4] = rng.uniform([8, 8, 2, 2], [56, 56, 14, 14], (count, 4)) * scale
    table[: len(rows)] = rows
    return table


def raw(*rows):
    return candidates(*rows).T[None]


def finished(*rows):
    """Padded with zeros, as an NMS in the graph leaves them."""
    return np.pad(rows, [(0, 20 - len(rows)), (0, 0)])[None]


def export(theirs, config=None, **options):
    if isinstance(config, dict):
        (path := theirs.with_name("own.yml")).write_text(yaml.safe_dump(config))
        config = path
    return deploy.export(theirs, theirs.with_name("ours.onnx"), config=config, **options)


def found_by(path):
    return deploy.load(path, "CPU", precision="f32", tune=False).predict(PICTURE)


def assert_finds(found, *objects):
    """Each is a name, a score and a box."""
    assert found.names == [name for name, *_ in objects]
    expected = [numbers for _, *numbers in objects]
    np.testing.assert_allclose(np.column_stack([found.confidence, found.xyxy]), expected, atol=1e-3)
