"""Choose the devices that get a model, share its work among them, and go on if one fails."""

import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from deploy.backend.compile.compiler import Compiled, compile_for
from deploy.backend.devices import finding
from deploy.backend.devices.settings import RuntimeSettings
from deploy.backend.model_file import ModelFile
from deploy.backend.runtime.engine import Engine, Session
from deploy.backend.runtime.open_sizes import OpenEngine, RecentSizes
from deploy.backend.stages.graph import Postprocessing
from deploy.card import Size
from deploy.errors import DeviceError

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
        self.choice = choice = choose(file, settings, postprocessing)
        self._members = [
            _Member(
                DeviceUse(x.device, x.precision, x.deviation),
                OpenEngine(file, settings, postprocessing, x)
                if file.is_open
                else Engine(file.card, x),
                x.requests_at_once,
            )
            for x in choice.working
        ]
        refused = [DeviceUse(name, failure=str(error)) for name, error in choice.refused.items()]
        self.uses = [*(member.use for member in self._members), *refused]
        self.room = sum(x.room for x in self._members[: 1 if choice.is_ranked else None])
        self._recent = RecentSizes()
        self._lock = threading.Lock()

    @property
    def works_here(self) -> bool:
        return all(member.engine.works_here for member in self._members)

    def run(self, work: Callable[[Session], T], size: Size) -> T:
        """On the device with the least to do, and on the next if that one fails."""
        job = _Job(work, size, self._recent.keeps_coming(size))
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
