"""Run a model's stages in turn, from any number of threads."""

import os
import time
from collections.abc import Callable
from typing import TypeVar

from deploy.backend.compile.compiled import Compiled
from deploy.backend.devices import forks
from deploy.backend.runtime.inputs import as_told
from deploy.backend.stages.base import Batch, Request, Tensors
from deploy.card import Card, Size
from deploy.geometry.placement import Placement, side_input

T = TypeVar("T")


class Session:
    """A request for each stage with a graph. What it returns is valid until its next run."""

    def __init__(self, card: Card, compiled: Compiled) -> None:
        self._card, self._stages, self._pixels_name = card, compiled.stages, card.pixels
        self._requests = {i: Request(x, compiled.device) for i, x in compiled.networks.items()}
        self._pixels_place = self._stages[0].inputs.index(card.pixels)
        self._is_open = compiled.open_graph is not None
        # Pictures are resized straight into this.
        self.pixels = self._requests[0].buffer(self._pixels_place)
        self.pixels[:] = 0
        read = {name for stage in self._stages for name in stage.inputs} - {card.pixels}
        self._side_inputs = {name: role for name, role in card.inputs.items() if name in read}
        self.network_ended = 0.0  # by time.perf_counter, in the last run

    def make_room(self, size: Size) -> None:
        if self._is_open and self.pixels.shape[1:3] != size:
            self.pixels = self._requests[0].resized_buffer(self._pixels_place, size)
            self.pixels[1:] = 0  # a batch may not be full

    def run(self, placements: list[Placement], threshold: float) -> Tensors:
        """A batch that is not full repeats its last picture's sizes."""
        told = [as_told(placement, self._card) for placement in placements]
        told += told[-1:] * (self._card.batch - len(told))
        batch = Batch(told, len(placements), threshold)
        tensors = {name: side_input(role, told) for name, role in self._side_inputs.items()}
        tensors[self._pixels_name] = self.pixels
        for place, stage in enumerate(self._stages):
            tensors |= stage.run(tensors, batch, self._requests.get(place))
            if place == 0:
                self.network_ended = time.perf_counter()
        return tensors


class Engine:
    def __init__(self, card: Card, compiled: Compiled) -> None:
        self._card, self._compiled = card, compiled
        self._idle: list[Session] = []
        self._process = os.getpid()
        # With one stream, a CPU runs on the caller's thread, and needs none of its own.
        self._survives_fork = compiled.device == "CPU" and all(
            int(each.get_property("NUM_STREAMS")) == 1 for each in compiled.networks.values()
        )
        forks.note(self, compiled.device)

    @property
    def works_here(self) -> bool:
        return self._survives_fork or self._process == os.getpid()

    def suits(self, size: Size, keeps_coming: bool) -> bool:
        return True

    def run(self, work: Callable[[Session], T], size: Size, keeps_coming: bool = False) -> T:
        """Lend a session for an input of that size: threads must never share a request."""
        try:
            session = self._idle.pop()
        except IndexError:
            session = Session(self._card, self._compiled)
        try:
            session.make_room(size)
            return work(session)
        finally:
            self._idle.append(session)
