"""Pre-processing and devices for a model of any kind."""

from deploy.backend.model_file import ModelFile
from deploy.backend.stages.base import Tensors
from deploy.errors import ModelError
from deploy.geometry.placement import Placement
from deploy.tasks.base.predictor import Predictor
from deploy.tasks.network.result import Outputs


class Network(Predictor[Outputs]):
    """Gives a file's raw outputs. It opens a file of any task, if that has its pre-processing."""

    task = "network"

    @classmethod
    def _as_own(cls, file: ModelFile) -> ModelFile:
        return file if file.card.task == cls.task else file.for_raw_outputs(cls.task)

    def _read(
        self, tensors: Tensors, index: int, placement: Placement, threshold: float
    ) -> Outputs:
        outputs, batch = {name: tensors[name] for name in self._readout.tensors}, self.card.batch
        if batch == 1:
            return Outputs({name: x.copy() for name, x in outputs.items()})
        if mixed := [name for name, x in outputs.items() if x.shape[:1] != (batch,)]:
            raise ModelError(
                f"the output {mixed[0]} has no row for each picture. Export the model from its "
                "source with --batch 1."
            )
        return Outputs({name: x[index : index + 1].copy() for name, x in outputs.items()})
