"""ONNX models of a few nodes, whose right answers can be worked out by hand."""

import numpy as np
import onnx
import yaml
from onnx import helper, numpy_helper

import deploy

node = helper.make_node


def tiny_model(folder, nodes, weights=None, size=(8, 8), batch=None, labels=None, **config):
    """Export nodes that lead from `x` to `y`. By default, x is RGB in grey levels."""
    graph = helper.make_graph(
        nodes,
        "tiny",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["n", 3, *size])],
        [onnx.ValueInfoProto(name="y")],
        [numpy_helper.from_array(np.asarray(v), name) for name, v in (weights or {}).items()],
    )
    folder.mkdir(exist_ok=True)
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)]), folder / "in.onnx"
    )
    (folder / "config.yml").write_text(yaml.safe_dump({"scale": 1, "size": list(size), **config}))
    return deploy.export(
        folder / "in.onnx",
        folder / "tiny.onnx",
        batch=batch,
        config=folder / "config.yml",
        labels=labels,
    )


def colour_classifier(folder, ending="Identity", gain=0.02, **options):
    """Its logits are the mean red, green and blue, times the gain."""
    nodes = [
        node("Conv", ["x", "w"], ["scaled"]),
        node("GlobalAveragePool", ["scaled"], ["mean"]),
        node("Flatten", ["mean"], ["logits"]),
        node(ending, ["logits"], ["y"]),
    ]
    weights = {"w": (np.eye(3) * gain).astype(np.float32).reshape(3, 3, 1, 1)}
    options = {"task": "classification", "labels": ["red", "green", "blue"]} | options
    return tiny_model(folder, nodes, weights, **options)


def colour_segmenter(folder, **options):
    """Each pixel's class is its strongest colour."""
    nodes = [node("Relu", ["x"], ["y"])]
    options = {"task": "segmentation", "labels": ["red", "green", "blue"]} | options
    return tiny_model(folder, nodes, **options)


def flat(red, green, blue, size=(8, 8)):
    return np.full((*size, 3), (blue, green, red), np.uint8)


def one_large_convolution(folder):
    rng = np.random.default_rng(0)
    weights = {
        "a": rng.normal(0, 0.01, (64, 3, 1, 1)).astype("f"),
        "b": rng.normal(0, 0.05, (64, 64, 3, 3)).astype("f"),
    }
    nodes = [
        node("Conv", ["x", "a"], ["p"]),
        node("Relu", ["p"], ["r"]),
        node("Conv", ["r", "b"], ["y"], pads=[1] * 4),
    ]
    return tiny_model(folder, nodes, weights, (32, 32), task="embedding")
