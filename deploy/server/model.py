"""The model that is served."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from deploy.card import Size
from deploy.card.selection import OTHERS, Threshold
from deploy.geometry.scaling import USUAL_PICTURE, at_or_above, input_size
from deploy.media.pictures.decoding import Picture
from deploy.pipelines.chain import Chain
from deploy.tasks.base.predictor import Predictor, runner_of
from deploy.tasks.base.result import Result, names_of

_TOLD = ("model_id", "task", "device", "precision")


@dataclass(frozen=True)
class Served:
    predictor: Predictor[Any]
    file: str
    in_use: frozenset[str] = frozenset()  # the classes that the user has named
    chain: Chain | None = None

    @classmethod
    def of(
        cls,
        predictor: Predictor[Any],
        given: str | None = None,
        named: Iterable[str] = (),
        chain: Chain | None = None,
    ) -> "Served":
        """`given` is what the user named, which may be a folder that was exported to the cache.

        `named` are the classes in the user's options, as typed.
        """
        runner = runner_of(predictor)
        ids = [i for name in named if name != OTHERS for i in runner.vocabulary.ids_of(name)]
        in_use = frozenset(names_of(predictor.labels, np.array(ids, int)))
        return cls(predictor, Path(given or runner.path).absolute().name, in_use, chain)

    @property
    def sha256(self) -> str:
        return runner_of(self.predictor).sha256

    @property
    def name(self) -> str:
        return (
            Path(self.file).stem if runner_of(self.predictor).path.name == self.file else self.file
        )

    @property
    def about(self) -> dict[str, str]:
        own = {name: getattr(self.predictor, name) for name in _TOLD}
        return own | {"file": self.file, "sha256": self.sha256}

    def predict(
        self, picture: Picture, threshold: Threshold | None = None, classes: Any = None
    ) -> Any:
        result = self.predictor.predict(picture, threshold, classes=classes)
        return self.chain.complete(result, picture) if self.chain else result

    def on_blank(self, size: Size = USUAL_PICTURE) -> Result:
        return at_or_above(size, lambda x: self.predict(np.zeros((*x, 3), np.uint8)))

    @property
    def input_size(self) -> Size | None:
        """None where it follows each picture."""
        steps = self.predictor.card.preprocess
        return steps.size if steps else None

    def network_bytes(self, picture: Size) -> int:
        """What a run takes. A network of one size has had its memory since the load."""
        steps = self.predictor.card.preprocess
        if steps is None or steps.size:
            return 0
        compiled = runner_of(self.predictor).pool().choice.working[0]
        return round(compiled.bytes_to_run(input_size(picture, steps)))


class ModelHolder:
    """A request reads `served` once, and so ends on the model that it began with."""

    def __init__(self, served: Served) -> None:
        self.served = served
        self.reloads = Counter({"loaded": 0, "failed": 0})
        self.reload_error: str | None = None
