"""A model as one device has compiled it, and the other forms that are made from that."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from deploy.backend.devices.settings import FOR_OPEN_SIZES, RuntimeSettings
from deploy.backend.graph.sizes import MemoryUse, at_size
from deploy.backend.openvino_api import Config, core, ov
from deploy.backend.stages.base import Stage
from deploy.card import Size

_MEMORY_MARGIN = 1.5  # OpenVINO does not pack a network's tensors tightly


def target_of(stage: Stage, device: str, settings: RuntimeSettings) -> tuple[str, Config]:
    if stage.is_on_device:
        return device, settings.for_device(device)
    return "CPU", settings.for_host()


@dataclass
class Compiled:
    stages: list[Stage]
    device: str
    settings: RuntimeSettings
    networks: dict[int, ov.CompiledModel] = field(default_factory=dict)  # by their stage's place
    precision: str = ""
    tuning: str = "off"  # what tuning did, in words
    added_config: Config = field(default_factory=dict)  # for the first stage
    had_kernels: bool | None = None  # at its tuning; None if it had no use for them
    too_few_bytes: float | None = None  # that were free at its tuning, if it lacked memory
    deviation: float | None = None  # of its scores from the CPU's in f32, if they were checked
    size: Size | None = None  # of a file whose own is open
    memory_use: Sequence[float] = ()  # a MemoryUse
    open_graph: ov.Model | None = None  # if the first network takes any size, as only a CPU's can
    # What a CPU's networks were imported from. They hold on to it anyway, for its weights.
    _blobs: dict[int, ov.Tensor] = field(default_factory=dict)

    @property
    def requests_at_once(self) -> int:
        return int(self.networks[0].get_property("OPTIMAL_NUMBER_OF_INFER_REQUESTS"))

    def bytes_to_run(self, size: Size) -> float:
        return MemoryUse(*self.memory_use).at(size) * _MEMORY_MARGIN

    def compile_open(self, graph: ov.Model) -> None:
        self.open_graph, self.networks[0] = graph, self._with_any_size(graph)

    def import_network(self, place: int, blob: ov.Tensor) -> None:
        self.networks[place] = core().import_model(blob, *self._target(place))
        if self.device == "CPU":
            self._blobs[place] = blob

    def at_size(self, size: Size) -> "Compiled":
        """With a static first network, which shares its weights with the open one."""
        assert self.open_graph
        first = self._with_any_size(at_size(self.open_graph, size))
        return replace(self, networks=self.networks | {0: first}, open_graph=None)

    def for_throughput(self) -> "Compiled":
        """The same networks, to run several pictures at once. It needs neither file nor cache."""
        copy = replace(self, networks={}, settings=replace(self.settings, hint="throughput"))
        if self.open_graph:
            copy.compile_open(self.open_graph)
        for place in self.networks.keys() - copy.networks.keys():
            copy.import_network(place, self._blob(place))
        return copy

    def _blob(self, place: int) -> ov.Tensor:
        if place in self._blobs:  # an imported network cannot be exported again
            return self._blobs[place]
        self.networks[place].export_model(exported := io.BytesIO())
        return ov.Tensor(np.frombuffer(exported.getbuffer(), np.uint8))

    def _with_any_size(self, graph: ov.Model) -> ov.CompiledModel:
        return core().compile_model(graph, "CPU", self._target(0)[1] | FOR_OPEN_SIZES)

    def _target(self, place: int) -> tuple[str, Config]:
        device, config = target_of(self.stages[place], self.device, self.settings)
        return device, config | (self.added_config if place == 0 else {})
