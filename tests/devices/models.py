"""A network of two layers for each task, whose decisions hide what was computed."""

import numpy as np

import deploy
from tests.tiny_models import node, tiny_model

POOLED = [node("GlobalAveragePool", ["b"], ["mean"]), node("Flatten", ["mean"], ["flat"])]
ENDINGS = {
    "classification": [*POOLED, node("Softmax", ["flat"], ["y"])],
    "embedding": [*POOLED, node("Identity", ["flat"], ["y"])],
    "segmentation": [node("Identity", ["b"], ["y"])],
}


def two_layers(folder, task, lead=0.0, seed=0):
    """The first class is `lead` ahead, so that a great lead wins every pixel of any picture."""
    rng = np.random.default_rng(seed)
    weights = {
        "first": rng.normal(0, 0.004, (16, 3, 3, 3)),
        "second": rng.normal(0, 1, (16, 16, 1, 1)),
        "bias": np.eye(16)[0] * lead,
    }
    nodes = [
        node("Conv", ["x", "first"], ["a"], pads=[1] * 4),
        node("Relu", ["a"], ["r"]),
        node("Conv", ["r", "second", "bias"], ["b"]),
        *ENDINGS[task],
    ]
    weights = {name: x.astype(np.float32) for name, x in weights.items()}
    return tiny_model(folder, nodes, weights, size=(32, 32), task=task)


def from_paddle(folder, build, shape, **options):
    """Export a function of Paddle's as an embedding model."""
    import paddle

    paddle.seed(0)
    spec = paddle.static.InputSpec(shape, "float32", "x")
    paddle.jit.save(build(paddle), str(folder / "model"), input_spec=[spec])
    (folder / "config.yml").write_text(f"task: embedding\nsize: {shape[2:]}")
    return deploy.export(folder, folder / "model.onnx", config=folder / "config.yml", **options)


def deformable(paddle):
    """As wide as ResNet50's last stage, which overflows the NPU's local memory."""

    class Network(paddle.nn.Layer):
        def __init__(self):
            super().__init__()
            self.widen, self.offsets = paddle.nn.Conv2D(3, 512, 1), paddle.nn.Conv2D(3, 18, 1)
            self.mask = paddle.nn.Conv2D(3, 9, 1)
            self.layer = paddle.vision.ops.DeformConv2D(512, 512, 3, padding=1)

        def forward(self, x):
            return self.layer(self.widen(x), self.offsets(x), self.mask(x)).mean([2, 3])

    return Network()


def gated_and_pooled(paddle):
    nn = paddle.nn
    return nn.Sequential(
        nn.Conv2D(3, 256, 1),
        nn.Hardswish(),
        nn.AdaptiveAvgPool2D(3),
        nn.Conv2D(256, 8, 1),
        nn.Hardsigmoid(),
        nn.Flatten(),
    )
