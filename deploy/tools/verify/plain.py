"""An exported file as any runtime sees it: in f32, with none of the predictors' shortcuts."""

from collections.abc import Iterable
from typing import Any

from deploy.errors import ModelError
from deploy.runtime.engine import Tensors
from deploy.runtime.model_file import ModelFile
from deploy.runtime.openvino_api import cause_of, core
from deploy.runtime.settings import F32
from deploy.runtime.surgery import model_of, outputs_by_name


class Plain:
    """Gives the graph's outputs by name, and those of the `watched` tensors that it has."""

    def __init__(
        self, file: ModelFile, graph: Any, watched: Iterable[str], has_int8_kernels: bool
    ) -> None:
        model = graph.clone()
        tensors = outputs_by_name(model)
        inner = [name for name in watched if name in tensors]
        outputs = [result.output(0).get_names() for result in model.get_results()]
        ends = [result.input_value(0) for result in model.get_results()]
        self._names = [*outputs, *({name} for name in inner)]
        whole = model_of([*ends, *(tensors[name] for name in inner)], model.get_parameters())
        config = F32 | {"LP_TRANSFORMS_MODE": has_int8_kernels}
        try:
            self._compiled = core().compile_model(whole, "CPU", config)
        except RuntimeError as error:
            raise ModelError(f"OpenVINO cannot compile {file.path}: {cause_of(error)}") from error

    def __call__(self, inputs: Tensors) -> Tensors:
        request = self._compiled.create_infer_request()
        wanted = {name for port in self._compiled.inputs for name in port.names}
        request.infer({name: value for name, value in inputs.items() if name in wanted})
        pairs = zip(self._names, request.output_tensors, strict=True)
        return {name: tensor.data.copy() for names, tensor in pairs for name in names}
