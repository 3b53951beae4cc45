"""Bring one receiver its events from the spool, in order and at least once.

An event that it refuses, or always fails on, is set aside so that the others go on.
"""

import logging
import math
import threading
import time
from collections import Counter
from typing import Protocol

from deploy.errors import DeployError
from deploy.site.outputs.spool import Queue, Spool, SpooledEvent
from deploy.support.wording import counted

log = logging.getLogger(__name__)

_QUIET_SECONDS = 60

_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 0.25, 8.0
_POLL_SECONDS, _IDLE_SECONDS = 0.05, 1.0
_TRIES_BEFORE_PROBING = 3
_PROBE_STEPS = 11  # each reaches twice as far, past a run of bad events


class Losses:
    def __init__(self) -> None:
        self.by_output = Counter[str]()
        self._said: dict[str, float] = {}
        self._lock = threading.Lock()

    def add(self, output: str, count: int, cause: object) -> None:
        """Each is counted, and the log gets a line a minute."""
        with self._lock:
            self.by_output[output] += count
            if time.monotonic() - self._said.get(output, -math.inf) > _QUIET_SECONDS:
                self._said[output] = time.monotonic()
                log.warning("%s: %d lost so far: %s", output, self.by_output[output], cause)


class Unreachable(DeployError):
    """Worth trying again, but not for `pause` seconds. Its message holds nothing of the URL."""

    def __init__(self, cause: object, pause: float = 0) -> None:
        super().__init__(cause)
        self.pause = pause


class Failed(Unreachable):
    """The receiver got the event and failed, which may be the fault of either."""


class Refused(DeployError):
    """The receiver says that the event is at fault."""


class Receiver(Protocol):
    name: str
    batch: int

    def send(self, lines: list[str]) -> None: ...

    def update(self) -> None:
        """Whatever it owes the other side besides events. It is called often."""

    def close(self) -> None: ...


class Sender:
    def __init__(self, receiver: Receiver, spool: Spool, losses: Losses, resends: bool) -> None:
        self.name, self._receiver, self._losses = receiver.name, receiver, losses
        self.problem: str | None = None  # why events wait
        self.refusal: str | None = None  # why the latest was set aside
        self._queue, self.set_aside = Queue(spool, self.name), Queue(spool, f"{self.name} refused")
        self._failures = 0  # of the oldest event, in a row
        if resends:
            self._requeue(spool.most)
        self._has_work, self._stopped = threading.Event(), threading.Event()
        # A daemon, since a receiver may hang, and what it has not taken stays in the spool.
        self._thread = threading.Thread(target=self._run, name=self.name, daemon=True)
        self._thread.start()

    @property
    def is_up(self) -> bool:
        return self.problem is None

    @property
    def waiting(self) -> int:
        return len(self._queue)

    @property
    def refused(self) -> int:
        return len(self.set_aside)

    def add(self, lines: list[str]) -> None:
        self._put(self._queue, lines)
        self._has_work.set()

    def close(self, seconds: float, is_patient: bool) -> None:
        """It waits so long for the spool to empty or, if it is patient, for each step of that."""
        deadline, left = time.monotonic() + seconds, self.waiting
        while self.waiting and time.monotonic() < deadline:
            if is_patient and self.waiting < left:
                deadline, left = time.monotonic() + seconds, self.waiting
            time.sleep(_POLL_SECONDS)
        self._stopped.set()
        self._has_work.set()
        self._thread.join(seconds if self.is_up and not self.waiting else 4 * _POLL_SECONDS)
        for queue in (self._queue, self.set_aside):
            queue.save()
            if queue.unsaved:
                self._losses.add(self.name, len(queue.unsaved), "the spool cannot be written")
        if kept := self.waiting - len(self._queue.unsaved):
            log.warning(
                "%s: the spool keeps %s for the next run.", self.name, counted(kept, "event")
            )
        if kept := self.refused - len(self.set_aside.unsaved):
            log.warning(
                "%s: the spool keeps %s that it refused. To try again, add --resend.",
                self.name,
                counted(kept, "event"),
            )

    def _put(self, queue: Queue, lines: list[str]) -> None:
        if excess := queue.add(lines):
            self._losses.add(self.name, excess, "the spool is full, so the oldest went")

    def _requeue(self, most: int) -> None:
        """As many as the queue has room for."""
        if entries := self.set_aside.oldest(max(0, most - self.waiting)):
            self._queue.add([entry.line for entry in entries])
            if not self._queue.unsaved:
                self.set_aside.remove_through(entries[-1])
        log.info("%s: sending %s again.", self.name, counted(len(entries), "event"))

    def _run(self) -> None:
        delay = _FIRST_RETRY_SECONDS
        while not self._stopped.is_set():
            self._has_work.clear()
            try:
                self._receiver.update()
                if entries := self._queue.oldest(self._receiver.batch):
                    self._deliver(entries)
                if self.problem:
                    log.info("%s is back", self.name)
                self.problem, delay = None, _FIRST_RETRY_SECONDS
                if not entries and not self._stopped.is_set():
                    self._has_work.wait(_IDLE_SECONDS)
            except DeployError as error:
                if self.is_up and not self._stopped.is_set():
                    log.warning("%s: %s. Events wait in the spool.", self.name, error)
                self.problem = str(error)
                self._stopped.wait(max(delay, getattr(error, "pause", 0)))
                delay = min(2 * delay, _LONGEST_RETRY_SECONDS)
        self._receiver.close()

    def _deliver(self, entries: list[SpooledEvent]) -> None:
        try:
            self._send(entries, Refused)
        except Failed as error:
            self._failures += 1
            if error.pause or self._failures < _TRIES_BEFORE_PROBING or self.waiting < 2:
                raise
            self._probe(error)
        self._failures = 0

    def _probe(self, failure: Failed) -> None:
        """If a later event arrives, the receiver is well, and the fault is the earlier ones'."""
        reach = 2 ** ((self._failures - _TRIES_BEFORE_PROBING) % _PROBE_STEPS)
        *earlier, probe = self._queue.oldest(reach + 1)
        try:
            self._receiver.send([probe.line])
        except Refused:  # it is set aside in its turn
            raise failure from None
        for entry in earlier:  # once more, since the receiver may have come back just now
            self._send([entry], Refused, Failed)
        self._queue.remove_through(probe)

    def _send(self, entries: list[SpooledEvent], *final: type[DeployError]) -> None:
        lines = [entry.line for entry in entries]
        try:
            self._receiver.send(lines)
        except final as error:
            if getattr(error, "pause", 0):
                raise
            if self.refusal != str(error):
                log.warning("%s: %s, so an event is set aside.", self.name, error)
            self.refusal = str(error)
            self._put(self.set_aside, lines)
        self._queue.remove_through(entries[-1])
