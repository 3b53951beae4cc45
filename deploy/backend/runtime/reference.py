"""What a fast path is compared with: the file and its stages, plainly, on the CPU in f32."""

from collections.abc import Iterable
from functools import cached_property

from deploy.backend.compile.checks import deviation, with_rounded_weights
from deploy.backend.devices.settings import F32, FOR_OPEN_SIZES
from deploy.backend.graph.editing import fold_constants, model_of, outputs_by_name
from deploy.backend.graph.sizes import at_size, open_input
from deploy.backend.model_file import ModelFile
from deploy.backend.openvino_api import cause_of, core, ov
from deploy.backend.probe import in_their_order, ranked_counts
from deploy.backend.stages.base import Batch, Request, Stage, Tensors
from deploy.backend.stages.graph import Postprocessing
from deploy.backend.stages.plan import graphs_of, plan_stages
from deploy.card import Preprocess, Size
from deploy.errors import InputError, ModelError
from deploy.geometry.scaling import USUAL_PICTURE


class Plain:
    """Gives the graph's outputs by name, and those of the `watched` tensors that it has."""

    def __init__(
        self, file: ModelFile, graph: ov.Model, watched: Iterable[str], has_int8_kernels: bool
    ) -> None:
        model = graph.clone()
        tensors = outputs_by_name(model)
        inner = [name for name in watched if name in tensors]
        outputs = [result.output(0).get_names() for result in model.get_results()]
        ends = [result.input_value(0) for result in model.get_results()]
        self._names = [*outputs, *({name} for name in inner)]
        whole = model_of([*ends, *(tensors[name] for name in inner)], model.get_parameters())
        self._graph = graph
        config = F32 | {"LP_TRANSFORMS_MODE": has_int8_kernels}
        config |= {} if open_input(whole) is None else FOR_OPEN_SIZES
        try:
            self._compiled = core().compile_model(whole, "CPU", config)
        except RuntimeError as error:
            raise ModelError(f"OpenVINO cannot compile {file.path}: {cause_of(error)}") from error

    def __call__(self, inputs: Tensors) -> Tensors:
        request = self._compiled.create_infer_request()
        wanted = {name for port in self._compiled.inputs for name in port.names}
        try:
            # An open network does not check its reshapes, and would write past their ends.
            if (place := open_input(self._graph)) is not None:
                name = next(iter(self._graph.input(place).names & inputs.keys()))
                self._graph.clone().reshape({place: ov.PartialShape(inputs[name].shape)})
            request.infer({name: value for name, value in inputs.items() if name in wanted})
        except RuntimeError as error:
            raise InputError(f"OpenVINO cannot run the file: {cause_of(error)}") from error
        pairs = zip(self._names, request.output_tensors, strict=True)
        return {name: tensor.data.copy() for names, tensor in pairs for name in names}


def plain_steps(file: ModelFile) -> Preprocess:
    """For a file without a config, where any sensible input serves."""
    if "pixels" not in file.card.inputs.values():
        raise ModelError(f"{file.path} has no picture input, so it cannot be run on pictures")
    shape = file.read().input(file.card.pixels).partial_shape
    _, first, middle, last = (x.get_length() if x.is_static else None for x in shape)
    is_planar = first in (1, 3)
    channels, rows, columns = (first, middle, last) if is_planar else (last, first, middle)
    return Preprocess(
        size=(rows or USUAL_PICTURE[0], columns) if columns else None,
        height=None if columns else rows,
        layout="NCHW" if is_planar else "NHWC",
        colour="RGB" if channels == 3 else "GREY",
        mean=[127.5] * (channels or 1),
        std=[127.5] * (channels or 1),
    )


def run_onnx(model: bytes, runs: Iterable[Tensors]) -> list[Tensors]:
    """A graph that is in no file yet."""
    try:
        compiled = core().compile_model(core().read_model(model), "CPU", F32)
        wanted = {name for port in compiled.inputs for name in port.names}
        results = (compiled({name: inputs[name] for name in wanted & {*inputs}}) for inputs in runs)
        return [{name: x for port, x in run.items() for name in port.names} for run in results]
    except RuntimeError as error:
        raise ModelError(f"OpenVINO cannot run it: {cause_of(error)}") from error


def why_unreadable(model: bytes) -> str | None:
    try:
        core().read_model(model)
    except RuntimeError as error:
        return cause_of(error)
    return None


def static_tensors(graph: ov.Model, size: Size, steps: Preprocess) -> dict[str, str]:
    """Those that come before any choice of boxes, each with its operator, in order."""
    if (sized := at_size(graph, size, steps.height_axis)) is not graph:
        fold_constants(graph := sized)
    operators: dict[str, str] = {}
    chosen = set()
    for node in graph.get_ordered_ops():
        is_static = all(output.partial_shape.is_static for output in node.outputs())
        if not is_static or any(x.get_node().get_name() in chosen for x in node.input_values()):
            chosen.add(node.get_name())
        elif node.get_type_name() not in ("Constant", "Parameter", "Result"):
            names = (name for output in node.outputs() for name in output.names)
            operators |= dict.fromkeys(names, node.get_type_name())
    return operators


def run_alone(stage: Stage, file: ModelFile, tensors: Tensors, batch: Batch) -> Tensors:
    """One stage of the fast path, on tensors that another runtime computed."""
    whole = file.graph()
    transposed = stage.wanted_channels_last(whole)
    given = {
        x: tensors[x].transpose(0, 2, 3, 1) if x in transposed else tensors[x] for x in stage.inputs
    }
    graph = stage.graph(whole, transposed)
    request = graph and Request(core().compile_model(graph, "CPU", F32), "CPU")
    return {name: tensor.copy() for name, tensor in stage.run(given, batch, request).items()}


class CpuReference:
    """Its methods take all that passed between the stages in one run on the device."""

    def __init__(
        self, file: ModelFile, postprocessing: Postprocessing | None, precision: str
    ) -> None:
        self._stages, self.precision = plan_stages(file.card, False, postprocessing), precision
        graphs = graphs_of(self._stages, file.graph())
        self._graphs = {i: graph for i, graph in graphs.items() if self._stages[i].is_on_device}
        self._exact = {i: _on_cpu(graph) for i, graph in self._graphs.items()}

    def deviation(self, tensors: Tensors) -> float:
        return max(self._beside_exact(place, tensors, tensors) for place in self._graphs)

    def sensitivity(self, tensors: Tensors) -> float:
        """The deviation that rounding the weights causes by itself."""
        runs = {i: self._run(i, tensors, request) for i, request in self._rounded.items()}
        return max(self._beside_exact(place, tensors, found) for place, found in runs.items())

    @cached_property
    def _rounded(self) -> dict[int, Request]:
        graphs = self._graphs.items()
        return {i: _on_cpu(with_rounded_weights(x, self.precision)) for i, x in graphs}

    def _run(self, place: int, tensors: Tensors, request: Request) -> Tensors:
        return self._stages[place].run(tensors, Batch([], 1, 0), request)

    def _beside_exact(self, place: int, tensors: Tensors, found: Tensors) -> float:
        expected = self._run(place, tensors, self._exact[place])
        scores = len(self._stages[place].score_names)
        ours, theirs = [found[name] for name in expected], [*expected.values()]
        ours = in_their_order(ours, theirs, ranked_counts(self._graphs[place]))
        return deviation(ours, theirs, scores)


def _on_cpu(graph: ov.Model) -> Request:
    return Request(core().compile_model(graph, "CPU", F32), "CPU")
