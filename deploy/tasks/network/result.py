"""What any network gives."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from zipfile import ZipFile

import numpy as np

from deploy.files import PathLike, replacing
from deploy.media.pictures import Picture, Pixels
from deploy.tasks.base.result import Record, Result


@dataclass(eq=False)
class Outputs(Result):
    """By the file's own names, each in the shape that it has for a batch of one."""

    tensors: dict[str, np.ndarray]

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
        with replacing(Path(path)) as draft, ZipFile(draft, "w") as archive:
            for name, tensor in self.tensors.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                    np.save(entry, tensor)
