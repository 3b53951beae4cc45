"""The runtime whose answers count as right, with a window onto the model's inner tensors."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from deploy.backend.stages.base import Tensors
from deploy.converter.paddle.program import Program

# Against the input's largest value. The first is far below one grey level, and near rounding error.
_NOISES = (1e-5, 1e-4, 1e-3)


class Oracle(ABC):
    name: ClassVar[str]

    def __init__(self, program: Program, is_quantised: bool) -> None:
        self.program, self.inputs, self.outputs = program, program.inputs, program.output_names
        self.is_quantised = is_quantised
        self.noise = _NOISES[0]  # the most that `with_noise` has added

    @abstractmethod
    def __call__(self, inputs: Tensors) -> Tensors:
        """The model's outputs by name, and those of the watched tensors that it has."""

    def with_noise(self, inputs: Tensors, name: str, clean: Tensors) -> Iterator[Tensors]:
        """Endless runs with noise on one input. It grows only if a quantiser rounds it all away."""
        rng, noises = np.random.default_rng(0), list(_NOISES if self.is_quantised else _NOISES[:1])
        pixels, reach = inputs[name], np.abs(inputs[name]).max()
        while True:
            self.noise = max(self.noise, noises[0])
            # A batch holds copies of one picture, and must still.
            noise = rng.uniform(-reach, reach, pixels.shape[1:]) * noises[0]
            noisy = pixels + noise
            is_whole = self.inputs[name].dtype.kind != "f"  # or a cast would lose a grey level
            run = self(inputs | {name: noisy.round() if is_whole else noisy})
            if len(noises) > 1 and all(np.array_equal(run[key], clean[key]) for key in clean):
                del noises[0]
            else:
                yield run
