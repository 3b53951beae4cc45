"""Choose the devices that get a model, share its work among them, and go on if one fails."""

import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from deploy.backend.compile.compiler import Compiled, compile_for
from deploy.backend.devices import finding
from deploy.backend.devices.settings import RuntimeSettings
from deploy.backend.model_file import ModelFile
from deploy.backend.runtime.engine import Engine, Session
from deploy.backend.stages.graph import Postprocessing
from deploy.card import Card
from deploy.errors import DeviceError

log = logging.getLogger(__name__)

T = TypeVar("T")


@dataclass
class DeviceChoice:
    working: list[Compiled] = field(default_factory=list)
    refused: dict[str, DeviceError] = field(default_factory=dict)
    reason: str = "it was asked for"


def choose(
    file: ModelFile, settings: RuntimeSettings, postprocessing: Postprocessing | None = None
) -> DeviceChoice:
    names, is_automatic = finding.candidates(settings.device), finding.is_automatic(settings.device)
    choice = DeviceChoice()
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


@dataclass(eq=False)
class _Member:
    use: DeviceUse
    engine: Engine
    room: int  # how many requests it runs at once
    busy: int = 0


class Pool:
    def __init__(self, card: Card, choice: DeviceChoice) -> None:
        self._members = [
            _Member(
                DeviceUse(x.device, x.precision, x.deviation), Engine(card, x), x.requests_at_once
            )
            for x in choice.working
        ]
        refused = [DeviceUse(name, failure=str(error)) for name, error in choice.refused.items()]
        self.uses = [*(member.use for member in self._members), *refused]
        self.room = sum(member.room for member in self._members)
        self._lock = threading.Lock()

    @property
    def works_here(self) -> bool:
        return all(member.engine.works_here for member in self._members)

    def run(self, work: Callable[[Session], T]) -> T:
        """On the device with the least to do, and on the next if that one fails."""
        if len(self._members) == 1:  # no lock, which a fork could catch while it is held
            return self._run_on(self._members[0], work)
        failures: dict[_Member, DeviceError] = {}
        while member := self._take(failures):
            try:
                outcome = self._run_on(member, work)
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

    def _run_on(self, member: _Member, work: Callable[[Session], T]) -> T:
        with member.engine.session() as session:
            outcome = work(session)
        member.use.runs += 1
        return outcome

    def _working(self) -> list[_Member]:
        return [member for member in self._members if member.use.failure is None]

    def _take(self, failures: dict[_Member, DeviceError]) -> _Member | None:
        with self._lock:
            untried = (member for member in self._working() if member not in failures)
            if member := min(untried, key=lambda x: x.busy / x.room, default=None):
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
