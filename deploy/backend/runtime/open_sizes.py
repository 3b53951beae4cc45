"""Run a model whose input follows each picture, on one device.

A CPU has a network that takes any size. It is a few percent slower than a static one, so a size
that keeps coming gets its own. A GPU or an NPU has only static ones.
"""

import logging
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

from deploy.backend.compile.compiled import Compiled
from deploy.backend.compile.compiler import compile_for
from deploy.backend.graph.sizes import why_not_at
from deploy.backend.model_file import ModelFile
from deploy.backend.runtime.engine import Engine, Session
from deploy.backend.stages.graph import Postprocessing
from deploy.card import Size
from deploy.errors import DeviceError, TooLargeError
from deploy.support import memory

log = logging.getLogger(__name__)

T = TypeVar("T")

MOST_STATIC_NETWORKS = 6
_REPEATS = 3
_MOST_REMEMBERED_SIZES = 4096
_SIZES_BETWEEN_TRIMS = 32
# A sum of tensors that broadcast, as only a tiny picture makes them.
_ONLY_A_KERNELS_FAULT = "its residual must be shaped"


class RecentSizes:
    """Tells a few cameras from a folder."""

    def __init__(self) -> None:
        self._sizes: deque[Size] = deque(maxlen=_REPEATS * MOST_STATIC_NETWORKS)

    def keeps_coming(self, size: Size) -> bool:
        self._sizes.append(size)
        sizes = list(self._sizes)
        return sizes.count(size) >= _REPEATS and len(sizes) >= _REPEATS * len(set(sizes))


class OpenEngine:
    def __init__(
        self, file: ModelFile, postprocessing: Postprocessing | None, compiled: Compiled
    ) -> None:
        self._file, self._postprocessing, self._first = file, postprocessing, compiled
        self._settings = replace(compiled.settings, tune=False)
        self._first_engine = Engine(file.card, compiled)
        self._takes_any_size = compiled.open_graph is not None
        self._static: dict[Size, Engine] = {}  # the one used last comes last
        self._compiling = threading.Lock()
        self._faults: dict[Size, str] = {}
        self._bytes_granted = 0.0
        self._has_warned = False

    @property
    def works_here(self) -> bool:
        return self._first_engine.works_here

    def suits(self, size: Size, keeps_coming: bool) -> bool:
        """Whether it should take that size, where another device could."""
        if self._takes_any_size or size in self._static or not self._static:
            return True
        return keeps_coming and len(self._static) < MOST_STATIC_NETWORKS

    def run(self, work: Callable[[Session], T], size: Size, keeps_coming: bool) -> T:
        fault = ""
        if size not in self._static:
            self._check_memory(size)
            fault = self._fault_at(size) if self._takes_any_size else ""
        if fault and _ONLY_A_KERNELS_FAULT not in fault:
            raise self._file.refusal_of(size)
        if not fault:
            if engine := self._static_for(size, keeps_coming):
                return engine.run(work, size)
            with suppress(DeviceError):  # OpenVINO's own fused sums fail at such sizes too
                return self._first_engine.run(work, size)
        return Engine(self._file.card, self._compiled_plainly(size)).run(work, size)

    def _fault_at(self, size: Size) -> str:
        """An open network does not check its own shapes, and could write past a tensor's end."""
        if (fault := self._faults.get(size)) is None:
            assert self._first.open_graph
            if len(self._faults) >= _MOST_REMEMBERED_SIZES:
                self._faults.clear()
            if len(self._faults) % _SIZES_BETWEEN_TRIMS == _SIZES_BETWEEN_TRIMS - 1:
                memory.give_back()  # the buffers that it has outgrown
            self._faults[size] = fault = why_not_at(self._first.open_graph, size)
        return fault

    def _bytes_for(self, size: Size) -> float:
        return self._first.bytes_to_run(size) * self._first.requests_at_once

    def _check_memory(self, size: Size) -> None:
        """An open network keeps the memory of its largest picture."""
        if (needed := self._bytes_for(size)) <= self._bytes_granted:
            return
        if needed > (free := memory.spare_bytes() + self._bytes_granted):
            raise TooLargeError(
                f"an input of {size[0]}×{size[1]} needs about {needed / 1e9:.1f} GB in this model, "
                f"and {free / 1e9:.1f} GB is free. Shrink the picture, export the model with "
                "--size, or let a segmenter or a detector run it in tiles (--tile, or tile=True)."
            )
        self._bytes_granted = needed if self._takes_any_size else 0

    def _static_for(self, size: Size, keeps_coming: bool) -> Engine | None:
        if engine := self._static.get(size):
            with suppress(KeyError):
                self._static[size] = self._static.pop(size)
            return engine
        is_optional = self._takes_any_size
        if is_optional and not (keeps_coming and 2 * self._bytes_for(size) < memory.spare_bytes()):
            return None
        # A CPU never waits, so a fork that catches the lock held does it no harm.
        if not self._compiling.acquire(blocking=not is_optional):
            return None
        try:
            if not (is_optional or keeps_coming):
                self._warn_of_many_sizes()
            return self._static.get(size) or self._add(size)
        finally:
            self._compiling.release()

    def _add(self, size: Size) -> Engine:
        if self._takes_any_size:
            compiled = self._first.at_size(size)
        else:
            is_first = size == self._first.size
            compiled = self._first if is_first else self._compiled_plainly(size)
        for oldest in list(self._static)[: 1 - MOST_STATIC_NETWORKS]:
            self._static.pop(oldest, None)
        self._static[size] = engine = Engine(self._file.card, compiled)
        return engine

    def _compiled_plainly(self, size: Size) -> Compiled:
        file = self._file.at_size(size)
        return compile_for(file, self._settings, self._first.device, self._postprocessing)

    def _warn_of_many_sizes(self) -> None:
        if len(self._static) >= 2 and not self._has_warned:
            self._has_warned = True
            log.warning(
                "%s compiles this model for each size of picture, and keeps %d at hand. Many sizes "
                "are slow on it: for those, use --device AUTO or CPU, or export with --size.",
                self._first.device,
                MOST_STATIC_NETWORKS,
            )
