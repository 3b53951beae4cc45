"""Run a model's stages in turn, from any number of threads."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deploy.card import Card, Nms, Subgraph
from deploy.errors import DeviceError
from deploy.geometry.placement import Placement
from deploy.runtime import forks
from deploy.runtime.compiler import Compiled
from deploy.runtime.decode.detections import picture_rows, score_floor
from deploy.runtime.openvino_api import cause_of, ov
from deploy.runtime.plan import FLOOR, SIZES, Decoding
from deploy.runtime.preprocess import as_told, side_input

Tensors = dict[str, NDArray[Any]]


class Session:
    """One inference request for each stage. What it returns is valid until its next run."""

    def __init__(self, card: Card, compiled: Compiled) -> None:
        self._card, self._stages, self._device = card, compiled.plan, compiled.device
        self._requests = {i: stage.create_infer_request() for i, stage in compiled.stages.items()}
        # These inputs are written in place: pictures are resized straight into theirs.
        self._own: Tensors = {
            name: request.get_input_tensor(index).data
            for place, request in self._requests.items()
            for index, name in enumerate(self._stages[place].inputs)
            if name in (SIZES, FLOOR) or (name, place) == (card.pixels, 0)
        }
        self.pixels = self._own[card.pixels]
        self.pixels[:] = 0
        read = {name for stage in self._stages for name in stage.inputs} - {card.pixels}
        self._side_inputs = {name: role for name, role in card.inputs.items() if name in read}
        self._yolo = next((s.nms for s in self._stages if isinstance(s, Decoding)), None)

    def run_network(self, placements: list[Placement], threshold: float) -> Tensors:
        """The first stage. A batch that is not full repeats its last picture's sizes."""
        full = [as_told(placement, self._card) for placement in placements]
        full += full[-1:] * (self._card.batch - len(full))
        tensors = {name: side_input(role, full) for name, role in self._side_inputs.items()}
        if self._yolo:
            self._own[SIZES][:] = [p.picture[::-1] * 2 for p in full]
            self._own[FLOOR][0] = score_floor(self._yolo, threshold)
        return tensors | self._run(0, tensors)

    def run_rest(self, tensors: Tensors, placements: list[Placement], threshold: float) -> Tensors:
        for place, stage in enumerate(self._stages[1:], 1):
            if isinstance(stage, Nms):
                floor = score_floor(stage, threshold)
                rows = [picture_rows(stage, tensors, i, floor) for i in range(len(placements))]
                counts = np.array([len(each) for each in rows], np.int32)
                tensors.update(zip(stage.outputs, (np.concatenate(rows), counts), strict=True))
            elif stage.rows:
                tensors |= self._run_by_rows(place, stage, tensors)
            else:
                tensors |= self._run(place, tensors)
        return tensors

    def _run(self, place: int, tensors: Tensors) -> Tensors:
        stage, request = self._stages[place], self._requests[place]
        for index, name in enumerate(stage.inputs):
            if name not in self._own:
                kind = request.get_input_tensor(index).element_type.to_dtype()
                tensors[name] = array = np.require(tensors[name], kind, ["C", "W"])
                request.set_input_tensor(index, ov.Tensor(array, shared_memory=array.size > 0))
        return dict(zip(stage.outputs, self._infer(request, stage.kind == "device"), strict=False))

    def _run_by_rows(self, place: int, stage: Subgraph, tensors: Tensors) -> Tensors:
        """Feed a static network its proposals a fixed number at a time, padding the last lot."""
        request, step, count = self._requests[place], stage.rows or 1, len(tensors[stage.inputs[0]])
        results = [
            np.empty((count, *t.data.shape[1:]), t.data.dtype) for t in request.output_tensors
        ]
        for start in range(0, count, step):
            used = min(step, count - start)
            for tensor, name in zip(request.input_tensors, stage.inputs, strict=True):
                tensor.data[:used], tensor.data[used:] = tensors[name][start : start + used], 0
            for result, output in zip(results, self._infer(request, True), strict=True):
                result[start : start + used] = output[:used]
        return dict(zip(stage.outputs, results, strict=True))

    def _infer(self, request: Any, must_be_finite: bool) -> list[NDArray[Any]]:
        try:
            outputs = list(request.infer(share_outputs=True).values())
        except RuntimeError as error:
            raise DeviceError(f"inference on {self._device} failed: {cause_of(error)}") from error
        if must_be_finite and not all(np.isfinite(x).all() for x in outputs if x.dtype.kind == "f"):
            raise DeviceError(
                f"the network gave NaN or infinity on {self._device}. Try --precision f32 or "
                "--device CPU; if it persists there, the model's weights are damaged."
            )
        return outputs


class Engine:
    def __init__(self, card: Card, compiled: Compiled) -> None:
        self._card, self._compiled = card, compiled
        self._idle: list[Session] = []
        self._process = os.getpid()
        # With one stream, a CPU runs on the caller's thread, and needs none of its own.
        self._survives_fork = compiled.device == "CPU" and all(
            int(stage.get_property("NUM_STREAMS")) == 1 for stage in compiled.stages.values()
        )
        forks.note(self, compiled.device)

    @property
    def works_here(self) -> bool:
        return self._survives_fork or self._process == os.getpid()

    @contextmanager
    def session(self) -> Iterator[Session]:
        """Borrow a session: a request must never be shared between threads."""
        try:
            session = self._idle.pop()
        except IndexError:
            session = Session(self._card, self._compiled)
        try:
            yield session
        finally:
            self._idle.append(session)
