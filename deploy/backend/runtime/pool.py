"""Choose the devices that get a model, share its work among them, and go on if one fails."""

import logging
import threading
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from deploy.backend.compile.compiled import Compiled
from deploy.backend.compile.compiler import compile_for
from deploy.backend.devices import finding
from deploy.backend.devices.settings import RuntimeSettings
from deploy.backend.model_file import ModelFile
from deploy.backend.openvino_api import cause_of
from deploy.backend.runtime.engine import Engine, Session
from deploy.backend.runtime.open_sizes import OpenEngine, RecentSizes
from deploy.backend.stages.graph import Postprocessing
from deploy.card import Size
from deploy.errors import DeviceError, TooLargeError
from deploy.geometry.scaling import usual_size
from deploy.support import memory

log = logging.getLogger(__name__)

T = TypeVar("T")


@dataclass
class DeviceChoice:
    working: list[Compiled] = field(default_factory=list)
    refused: dict[str, DeviceError] = field(default_factory=dict)
    reason: str = "it was asked for"
    is_ranked: bool = False  # a device gets only what those before it leave


def choose(
    file: ModelFile, settings: RuntimeSettings, postprocessing: Postprocessing | None = None
) -> DeviceChoice:
    names, is_automatic = finding.candidates(settings.device), finding.is_automatic(settings.device)
    choice = DeviceChoice(is_ranked=is_automatic)
    if file.is_open and names != ["CPU"]:
        file.hold()
    for device in names:
        try:
            heeds_refusal = device != "CPU" and len(names) > 1
            choice.working.append(
                compile_for(file, settings, device, postprocessing, heeds_refusal)
            )
        except DeviceError as error:
            if device == names[-1] and not choice.working:
                raise
            words = "AUTO passes over %s: %s" if is_automatic else "Going on without %s: %s"
            log.warning(words, device, error)
            choice.refused[device] = error
        if is_automatic and choice.working:
            break
    if is_automatic and file.is_open and choice.working[0].device != "CPU":
        # For a folder, at whose every size the other device would compile for minutes.
        choice.working.append(compile_for(file, settings, "CPU", postprocessing))
    if choice.refused:
        chooser = "AUTO" if is_automatic else "the list"
        choice.reason = f"{chooser} could not use {' or '.join(choice.refused)}"
    elif is_automatic and names == ["CPU"]:
        choice.reason = "AUTO found no Intel GPU or NPU; `deploy devices` says why"
    elif is_automatic:
        choice.reason = "AUTO prefers a working Intel GPU, then an NPU"
    return choice


@dataclass
class DeviceUse:
    name: str
    precision: str | None = None
    deviation: float | None = None  # of its scores from f32 on the CPU, at the first load
    runs: int = 0  # of the network, each on a picture, a tile or a batch
    failure: str | None = None  # why it gets no work


@dataclass
class _Job(Generic[T]):
    work: Callable[[Session], T]
    size: Size  # of the network's input
    keeps_coming: bool


@dataclass(eq=False)
class _Member:
    use: DeviceUse
    engine: Engine | OpenEngine
    room: int  # how many requests it runs at once
    busy: int = 0

    def run(self, job: _Job[T]) -> T:
        outcome = self.engine.run(job.work, job.size, job.keeps_coming)
        self.use.runs += 1
        return outcome


class Pool:
    def __init__(
        self, file: ModelFile, settings: RuntimeSettings, postprocessing: Postprocessing | None
    ) -> None:
        self._file, self._postprocessing = file, postprocessing
        self.choice = choice = choose(file, settings, postprocessing)
        self._members = [
            self._member(x, DeviceUse(x.device, x.precision, x.deviation)) for x in choice.working
        ]
        refused = [DeviceUse(name, failure=str(error)) for name, error in choice.refused.items()]
        self.uses = [*(member.use for member in self._members), *refused]
        self._recent = RecentSizes() if file.is_open else None
        self._lock, self._copying = threading.Lock(), threading.Lock()
        self._for_throughput: Pool | None = None
        self._for_latency: Pool | None = None  # that this one was made from

    def _member(self, compiled: Compiled, use: DeviceUse) -> _Member:
        engine = (
            OpenEngine(self._file, self._postprocessing, compiled)
            if self._file.is_open
            else Engine(self._file.card, compiled)
        )
        return _Member(use, engine, compiled.requests_at_once)

    @property
    def room(self) -> int:
        """How many requests its devices run at once."""
        return sum(x.room for x in self._members[: 1 if self.choice.is_ranked else None])

    @property
    def works_here(self) -> bool:
        return all(member.engine.works_here for member in self._members)

    def for_throughput(self, may_compile: bool) -> "Pool | None":
        """A copy in which a CPU's cores each take their own picture, where that should gain."""
        # Never waiting for the lock, which a fork could catch while it is held.
        if may_compile and not self._working_copy() and self._copying.acquire(blocking=False):
            try:
                self._for_throughput = self._working_copy() or self._new_copy()
            finally:
                self._copying.release()
        return self._working_copy()

    def _working_copy(self) -> "Pool | None":
        pool = self._for_throughput
        return pool if pool and pool.works_here else None

    def _new_copy(self) -> "Pool | None":
        compiled, *others = self.choice.working
        if others or compiled.device != "CPU" or compiled.settings.hint:
            return None
        threads = int(compiled.networks[0].get_property("INFERENCE_NUM_THREADS"))
        assert self._file.card.preprocess
        a_run = compiled.bytes_to_run(usual_size(self._file.card.preprocess))
        # Its weights pass through two copies, and half of what is free is left for pictures.
        if threads == 1 or 2 * self._file.bytes + threads * a_run > memory.spare_bytes() / 2:
            return None
        pool = copy(self)
        try:
            pool._members = [self._member(compiled.for_throughput(), self.uses[0])]
        except RuntimeError as error:
            log.warning("Pictures are run one at a time: %s", cause_of(error))
            return None
        pool._for_throughput, pool._for_latency = None, copy(self)
        return pool

    def run(self, work: Callable[[Session], T], size: Size) -> T:
        try:
            return self._run(
                _Job(work, size, bool(self._recent and self._recent.keeps_coming(size)))
            )
        except TooLargeError:  # for several at once
            if self._for_latency is None:
                raise
        return self._for_latency.run(work, size)

    def _run(self, job: _Job[T]) -> T:
        """On the device with the least to do, and on the next if that one fails."""
        if len(self._members) == 1:  # no lock, which a fork could catch while it is held
            return self._members[0].run(job)
        failures: dict[_Member, DeviceError] = {}
        while member := self._take(job, failures):
            try:
                outcome = member.run(job)
            except DeviceError as error:
                failures[member] = error
            else:
                # Only now: a picture on which all of them fail says nothing about any.
                self._drop(failures)
                return outcome
            finally:
                with self._lock:
                    member.busy -= 1
        raise next(iter(failures.values()))

    def _working(self) -> list[_Member]:
        return [member for member in self._members if member.use.failure is None]

    def _take(self, job: _Job[Any], failures: dict[_Member, DeviceError]) -> _Member | None:
        with self._lock:
            untried = [member for member in self._working() if member not in failures]
            able = [x for x in untried if x.engine.suits(job.size, job.keeps_coming)] or untried
            able = able[:1] if self.choice.is_ranked else able
            if member := min(able, key=lambda x: x.busy / x.room, default=None):
                member.busy += 1
            return member

    def _drop(self, failures: dict[_Member, DeviceError]) -> None:
        for member, error in failures.items():
            with self._lock:
                others = [x.use.name for x in self._working() if x is not member]
                if member.use.failure is None and others:
                    member.use.failure = str(error)
                    log.warning(
                        "%s is dropped, which leaves %s: %s",
                        member.use.name,
                        ",".join(others),
                        error,
                    )
