"""Any model's raw outputs: `Network`, and the `Outputs` that it gives."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from zipfile import ZipFile

import numpy as np

from deploy.backend.model_file import ModelFile
from deploy.backend.stages.base import Tensors
from deploy.errors import ModelError
from deploy.geometry.placement import Placement
from deploy.media.pictures.decoding import Picture, Pixels
from deploy.support.atomic import atomic_write
from deploy.support.files import PathLike
from deploy.tasks.base.predictor import Predictor
from deploy.tasks.base.result import Record, Result, shortened
from deploy.tasks.base.runner import Runner


@dataclass(eq=False, repr=False)
class Outputs(Result):
    """By the file's own names, each in the shape that it has for a batch of one."""

    tensors: dict[str, np.ndarray]

    _is_drawn = False

    def _summary(self) -> str:
        return shortened([f"{name} {list(x.shape)}" for name, x in self.tensors.items()])

    def _rows(self) -> list[Record]:
        return [{"name": k, "shape": list(x.shape), "values": x} for k, x in self.tensors.items()]

    def to_list(self) -> list[Record]:
        return [
            {"name": name, "shape": list(x.shape), "values": x.tolist()}
            for name, x in self.tensors.items()
        ]

    def arrays(self, most_values: int) -> dict[str, np.ndarray | None]:
        return dict(self.tensors)

    def draw(self, img: Picture) -> Pixels:
        """Nothing says what the numbers mean, so this is the picture itself."""
        return self._pixels(img).copy()

    def companion_files(self) -> dict[str, Callable[[Path], None]]:
        return {".npz": self.save_npz}

    def save_npz(self, path: PathLike) -> None:
        # np.savez would take an output named `file` for its own argument.
        with atomic_write(Path(path)) as temporary, ZipFile(temporary, "w") as archive:
            for name, tensor in self.tensors.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                    np.save(entry, tensor)


class NetworkRunner(Runner[Outputs]):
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


class Network(Predictor[Outputs], runner=NetworkRunner):
    """Gives a file's raw outputs. It opens a file of any task, if that has its pre-processing."""
