"""Run an ONNX file in ONNX Runtime."""

import os
from collections.abc import Collection

import onnx

from deploy.backend.stages.base import Tensors
from deploy.converter.onnx.reader import inputs_of
from deploy.converter.paddle.program import Block, Program
from deploy.errors import ModelError
from deploy.evaluation.verify.oracle import Oracle
from deploy.support import cores
from deploy.support.extras import require

_ONLY_FATAL = 4  # its errors are raised as well as logged


def program_of(model: onnx.ModelProto) -> Program:
    """Only its ends: it has none of Paddle's operators."""
    return Program(inputs_of(model), Block([]), [x.name for x in model.graph.output], {})


class OnnxOracle(Oracle):
    name = "ONNX Runtime"

    def __init__(self, model: onnx.ModelProto, watched: Collection[str] = ()) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # which it reads when it is imported
        runtime = require("onnxruntime", "onnxruntime")
        runtime.disable_telemetry_events()
        nodes = model.graph.node
        super().__init__(program_of(model), any("QuantizeLinear" in x.op_type for x in nodes))
        inner = [x for node in nodes for x in node.output if x in watched and x not in self.outputs]
        self._names = [*self.outputs, *inner]
        # Joined messages are merged, which saves a copy of the weights.
        more = onnx.ModelProto(graph=onnx.GraphProto(output=[{"name": x} for x in inner]))
        options = runtime.SessionOptions()
        # Its fusions round otherwise than the standard says, above all in INT8.
        options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads, options.log_severity_level = cores.usable(), _ONLY_FATAL
        data = model.SerializeToString() + more.SerializeToString()
        try:
            self._session = runtime.InferenceSession(data, options, ["CPUExecutionProvider"])
        except Exception as error:  # its errors have no narrower base
            raise ModelError(f"ONNX Runtime cannot load the source: {error}") from error

    def __call__(self, inputs: Tensors) -> Tensors:
        given = {name: inputs[name].astype(x.dtype) for name, x in self.inputs.items()}
        try:
            return dict(zip(self._names, self._session.run(self._names, given), strict=True))
        except Exception as error:
            raise ModelError(
                f"ONNX Runtime cannot run the source on this export's inputs: {error}"
            ) from error
