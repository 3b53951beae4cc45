"""What a device should have computed: its stages on the CPU in f32, fed with its own inputs."""

from functools import cached_property

from deploy.backend.deviation import deviation, with_rounded_weights
from deploy.backend.model_file import ModelFile
from deploy.backend.openvino_api import core, ov
from deploy.backend.queries import in_their_order, ranked_counts
from deploy.backend.request import Request
from deploy.backend.settings import F32
from deploy.backend.stages.base import Batch, Tensors
from deploy.backend.stages.graph import Ending
from deploy.backend.stages.plan import graphs_of, plan_stages


class Yardstick:
    """Its methods take all that passed between the stages in one run on the device."""

    def __init__(self, file: ModelFile, ending: Ending | None, precision: str) -> None:
        self._stages, self.precision = plan_stages(file.card, False, ending), precision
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
