"""What the compiler and the engine know of a stage, and the request in which one runs."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from deploy.backend.devices.precisions import advice, precision_of
from deploy.backend.openvino_api import cause_of, ov
from deploy.card import Size
from deploy.errors import DeviceError
from deploy.geometry.placement import Placement

Tensors = dict[str, np.ndarray]
_NOTHING = np.empty(0)


class Request:
    """For one thread at a time. Its outputs are valid until it runs again."""

    def __init__(self, network: ov.CompiledModel, device: str) -> None:
        self._device, self._network = device, network
        try:
            self._request = network.create_infer_request()
        except RuntimeError as error:
            raise DeviceError(f"{device} takes no more work: {cause_of(error)}") from error
        self._buffers: dict[int, np.ndarray] = {}
        self._fed: dict[int, np.ndarray] = {}

    def buffer(self, index: int) -> np.ndarray:
        """An input's own memory, to write in place."""
        if index not in self._buffers:
            self._buffers[index] = self._request.get_input_tensor(index).data
        return self._buffers[index]

    def resized_buffer(self, index: int, size: Size) -> np.ndarray:
        """The same, for a [batch, height, width, channels] input that is open."""
        if self._buffers.get(index, _NOTHING).shape[1:3] != size:
            port, tensor = self._network.input(index), self._request.get_input_tensor(index)
            batch, channels = (port.partial_shape[axis].get_length() for axis in (0, 3))
            tensor.shape = [batch, *size, channels]
            self._buffers[index] = tensor.data
        return self._buffers[index]

    def feed(self, index: int, array: np.ndarray) -> None:
        if array is not self._buffers.get(index):
            kind = self._request.get_input_tensor(index).element_type.to_dtype()
            array = np.require(array, kind, ["C", "W"])
            self._fed[index] = array  # the request reads its memory, and does not keep it alive
            self._request.set_input_tensor(index, ov.Tensor(array, shared_memory=array.size > 0))

    def empty_outputs(self, rows: int) -> list[np.ndarray]:
        outputs = (tensor.data for tensor in self._request.output_tensors)
        return [np.empty((rows, *x.shape[1:]), x.dtype) for x in outputs]

    def infer(self, must_be_finite: bool) -> list[np.ndarray]:
        try:
            outputs = list(self._request.infer(share_outputs=True).values())
        except RuntimeError as error:
            raise DeviceError(f"inference on {self._device} failed: {cause_of(error)}") from error
        if must_be_finite and not all(np.isfinite(x).all() for x in outputs if x.dtype.kind == "f"):
            remedy = advice(self._device, precision_of(self._network))
            raise DeviceError(f"the network gave NaN or infinity on {self._device}. {remedy}")
        return outputs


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
