"""A model's graphs, in the form in which one device gets them. The device need not be there."""

from collections.abc import Collection
from pathlib import Path

from deploy.backend.devices.finding import family
from deploy.backend.graph.editing import outputs_by_name
from deploy.backend.model_file import ModelFile
from deploy.backend.openvino_api import cause_of, ov
from deploy.backend.stages.graph import Postprocessing
from deploy.backend.stages.plan import graphs_of, plan_stages
from deploy.errors import DeployError

# Operators that a device runs as the file's own nodes. The NPU's deformable convolution must fit
# into its local memory whole, which a layer of ResNet50 does not.
_COMPOSED = {"NPU": {"deformable_conv"}}


class Networks:
    """`is_host`: the device is the CPU, in f32."""

    def __init__(
        self, file: ModelFile, device: str, is_host: bool, postprocessing: Postprocessing | None
    ) -> None:
        self._file, self._composed = file, _COMPOSED.get(family(device), set())
        self.stages = plan_stages(file.card, is_host, postprocessing)

    def graphs(self, composed: Collection[str] = ()) -> dict[int, ov.Model]:
        """By place among the stages. The host always gets every operator restored."""
        composed = {x.op for x in self._file.card.restorable} & {*composed, *self._composed}
        whole = self._file.graph()
        for_device = self._file.graph(composed) if composed else whole
        try:
            return graphs_of(self.stages, whole, for_device)
        except (KeyError, RuntimeError) as error:
            raise self._file.disagreement(error) from error

    def restored_in(self, graphs: dict[int, ov.Model]) -> set[str]:
        """The restored operators that the device's own graphs hold."""
        names = {name for graph in self._own(graphs) for name in outputs_by_name(graph)}
        return {x.op for x in self._file.card.restorable if x.output in names} - self._composed

    def write(self, folder: Path) -> list[Path]:
        """The device's own graphs as IR files, in the order in which they run."""
        paths = []
        for number, graph in enumerate(self._own(self.graphs()), 1):
            paths.append(folder / f"network-{number}.xml")
            if self._file.path.resolve() == paths[-1].resolve():
                raise DeployError(f"{paths[-1]} is the model itself. Choose another folder.")
            try:
                folder.mkdir(parents=True, exist_ok=True)
                ov.save_model(graph, paths[-1], compress_to_fp16=False)
            except (OSError, RuntimeError) as error:
                raise DeployError(f"cannot write {paths[-1]}: {cause_of(error)}") from error
        return paths

    def _own(self, graphs: dict[int, ov.Model]) -> list[ov.Model]:
        return [graph for place, graph in graphs.items() if self.stages[place].is_on_device]
