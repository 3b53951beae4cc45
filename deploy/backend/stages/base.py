"""What the compiler and the engine know of a stage."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from deploy.backend.openvino_api import ov
from deploy.backend.request import Request
from deploy.geometry.placement import Placement

Tensors = dict[str, np.ndarray]


class Batch(NamedTuple):
    told: list[Placement]  # what the graph is told of each picture that it has room for
    pictures: int  # how many of those are real
    threshold: float  # lower scores are not wanted


@dataclass
class Stage(ABC):
    """A stage builds its graph, if it has one, feeds its inputs, and runs."""

    inputs: list[str]
    outputs: list[str]
    is_on_device: bool  # or else on the CPU, in f32

    def wanted_channels_last(self, whole: ov.Model) -> set[str]:
        """The inputs that it would rather get as the CPU holds them anyway."""
        return set()

    def graph(self, whole: ov.Model, transposed: set[str]) -> ov.Model | None:
        """Its part of the file's graph. The `transposed` tensors pass channels last."""
        return None

    @property
    def takes_picture(self) -> bool:
        """As its first input."""
        return False

    @property
    def score_names(self) -> list[str]:
        """The raw scores, by which a device is judged. They are the last of its graph's outputs."""
        return self.outputs

    @abstractmethod
    def run(self, tensors: Tensors, batch: Batch, request: Request | None) -> Tensors:
        """Its outputs, from the tensors so far. `request` runs its graph."""
