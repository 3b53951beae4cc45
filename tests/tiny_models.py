"""ONNX models of a few nodes, whose right answers can be worked out by hand."""

import cv2
import numpy as np
import onnx
import yaml
from onnx import helper, numpy_helper

import deploy

node = helper.make_node


def tiny_model(folder, nodes, weights=None, size=(8, 8), batch=None, labels=None, **config):
    """Export nodes that lead from `x` to `y`. By default, x is RGB in grey levels."""
    sides, config = size or ("height", "width"), {"size": list(size)} | config if size else config
    graph = helper.make_graph(
        nodes,
        "tiny",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["n", 3, *sides])],
        [onnx.ValueInfoProto(name="y")],
        [numpy_helper.from_array(np.asarray(v), name) for name, v in (weights or {}).items()],
    )
    folder.mkdir(exist_ok=True)
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)]), folder / "in.onnx"
    )
    (folder / "config.yml").write_text(yaml.safe_dump({"scale": 1, **config}))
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


def open_model(folder, nodes, weights=None, size=None, **options):
    return tiny_model(folder, nodes, weights, size, mean=[128] * 3, std=[64] * 3, **options)


def open_segmenter(folder, **options):
    """It takes any size, has a stride of 4, and sees about 10 pixels each way."""
    rng = np.random.default_rng(0)
    shapes = {"a": (16, 3, 3, 3), "b": (32, 16, 3, 3), "c": (4, 32, 1, 1)}
    weights = {name: rng.normal(0, 0.2, shape).astype("f") for name, shape in shapes.items()}
    weights |= {"leading": np.array([options.get("batch", 1), 4]), "sides": np.array([2, 3])}
    halving = {"pads": [1] * 4, "strides": [2, 2]}
    nodes = [
        node("Conv", ["x", "a"], ["p"], **halving),
        node("MaxPool", ["p"], ["q"], kernel_shape=[3, 3], **halving),
        node("Conv", ["q", "b"], ["r"], pads=[1] * 4),
        node("Tanh", ["r"], ["s"]),
        node("Conv", ["s", "c"], ["scores"]),
        node("Shape", ["x"], ["shape"]),
        node("Gather", ["shape", "sides"], ["size"]),
        node("Concat", ["leading", "size"], ["wanted"], axis=0),
        node("Resize", ["scores", "", "", "wanted"], ["y"], mode="linear"),
    ]
    return open_model(folder, nodes, weights, task="segmentation", **options)


def blotches(height, width):
    coarse = np.random.default_rng(0).integers(0, 256, (height // 60 + 3, width // 60 + 3, 3))
    return cv2.resize(coarse.astype(np.uint8), (int(width), int(height)))


def strided_segmenter(folder, stride=1):
    """It takes only sides that the stride divides. The strongest colour wins."""
    nodes = [
        node("Conv", ["x", "w"], ["fine"]),
        node("MaxPool", ["fine"], ["coarse"], kernel_shape=[stride] * 2, strides=[stride] * 2),
        node("Resize", ["coarse", "", "scales"], ["again"]),
        node("Add", ["fine", "again"], ["y"]),
    ]
    weights = {
        "w": np.eye(3, dtype="f").reshape(3, 3, 1, 1),
        "scales": np.array([1, 1, stride, stride], "f"),
    }
    return tiny_model(folder, nodes, weights, None, task="segmentation")
