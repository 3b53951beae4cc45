"""A trained YOLOv3's network, ending as the detectors of other frameworks do."""

from copy import deepcopy
from functools import cache

import numpy as np
import onnx
from onnx import helper, numpy_helper

from deploy.backend.model_file import ModelFile

SIDE, FLOAT = 320, onnx.TensorProto.FLOAT


@cache
def _heads_and_network(exported):
    heads = ModelFile(exported).card.stages[-1].heads
    extractor = onnx.utils.Extractor(onnx.shape_inference.infer_shapes(onnx.load(exported)))
    return heads, extractor.extract_model(["image"], [head.tensor for head in heads])


class Ending:
    """Appends nodes to the network. All but `offsets` are decoded."""

    def __init__(self, exported):
        self.heads, network = _heads_and_network(exported)
        self.model = deepcopy(network)
        parts = zip(*map(self._decoded, self.heads), strict=True)
        self.offsets, middle, size, self.objectness, self.classes = (
            self.Concat(*x, axis=1) for x in parts
        )
        half = self.Mul(size, 0.5)
        self.centres = self.join(middle, size)
        self.corners = self.join(self.Sub(middle, half), self.Add(middle, half))
        self.scores = self.Mul(self.classes, self.objectness)

    def __getattr__(self, op):
        def node(*operands, outputs=1, **attributes):
            graph = self.model.graph
            inputs = [x if isinstance(x, str) else self._constant(x) for x in operands]
            names = [f"{op}_{len(graph.node)}_{i}" for i in range(outputs)]
            graph.node.append(helper.make_node(op, inputs, names, **attributes))
            return names if outputs > 1 else names[0]

        return node

    def _constant(self, value):
        value, weights = np.asarray(value), self.model.graph.initializer
        value = value.astype("f") if value.dtype.kind == "f" else value
        weights.append(numpy_helper.from_array(value, f"given_{len(weights)}"))
        return weights[-1].name

    def _decoded(self, head):
        cells, anchors = SIDE // head.downsample_ratio, np.reshape(head.anchors, (-1, 2))
        grid = np.tile(np.indices((cells, cells), float)[::-1].reshape(2, -1).T, (len(anchors), 1))
        by_anchor = self.Reshape(head.tensor, [1, len(anchors), 85, -1])
        rows = self.Reshape(self.Transpose(by_anchor, perm=[0, 1, 3, 2]), [1, -1, 85])
        xy, wh, objectness, classes = self.Split(rows, axis=2, split=[2, 2, 1, 80], outputs=4)
        within, growth = self.Sigmoid(xy), self.Exp(wh)
        return (
            self.join(xy, wh),
            self.Mul(self.Add(within, grid), float(head.downsample_ratio)),
            self.Mul(growth, anchors.repeat(cells**2, 0)),
            self.Sigmoid(objectness),
            self.Sigmoid(classes),
        )

    def join(self, *parts):
        return self.Concat(*parts, axis=2)

    def turned(self, x):
        return self.Transpose(x, perm=[0, 2, 1])

    def shares(self, boxes):
        return self.Div(boxes, float(SIDE))

    def with_background(self):
        return self.join(self.Sub(1.0, self.objectness), self.scores)

    def finished(self, boxes, is_box_first=True):
        """[1, n, 6], after NMS."""
        kept = self.NonMaxSuppression(
            self.corners, self.turned(self.scores), [100], [0.45], [0.005]
        )
        label, row = (self.Gather(kept, i, axis=1) for i in (1, 2))
        cell = self.Add(self.Mul(row, 80), label)
        score = self.Gather(self.Reshape(self.scores, [1, -1, 1]), cell, axis=1)
        label = self.Reshape(self.Cast(label, to=FLOAT), [1, -1, 1])
        columns = self.Gather(boxes, row, axis=1), score, label
        return self.join(*(columns if is_box_first else columns[::-1]))

    def save(self, path, outputs, **metadata):
        del self.model.graph.output[:]
        self.model.graph.output.extend(onnx.ValueInfoProto(name=x) for x in outputs)
        model = onnx.shape_inference.infer_shapes(self.model, data_prop=True)
        for output in (x for x in model.graph.output if not x.type.tensor_type.HasField("shape")):
            output.CopyFrom(helper.make_tensor_value_info(output.name, FLOAT, [1, "n", 6]))
        helper.set_model_props(model, metadata)
        onnx.save(model, path)
        return path
