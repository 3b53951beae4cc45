"""Bring one receiver its events from the spool, in order and at least once."""

import logging
import threading
import time
from typing import Protocol

from deploy.errors import DeployError
from deploy.pipelines.site.outputs.losses import Losses
from deploy.pipelines.site.outputs.spool import Spool

log = logging.getLogger(__name__)

_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 0.25, 8.0
_POLL_SECONDS = 0.05


class Unreachable(DeployError):
    """Worth trying again. Its message holds nothing of the URL."""


class Refused(DeployError):
    """The receiver will never take these events."""


class Receiver(Protocol):
    name: str
    batch: int

    def send(self, lines: list[str]) -> None: ...

    def close(self) -> None: ...


class Sender:
    def __init__(self, receiver: Receiver, spool: Spool, losses: Losses) -> None:
        self.name, self.is_up = receiver.name, True
        self._receiver, self._spool, self._losses = receiver, spool, losses
        self._has_work, self._stopped = threading.Event(), threading.Event()
        # A daemon, since a receiver may hang, and what it has not taken stays in the spool.
        self._thread = threading.Thread(target=self._run, name=self.name, daemon=True)
        self._thread.start()

    @property
    def waiting(self) -> int:
        return self._spool.waiting[self.name]

    def add(self, lines: list[str]) -> None:
        try:
            if excess := self._spool.add(self.name, lines):
                self._losses.add(self.name, excess, "the spool is full, so the oldest went")
        except DeployError as error:
            self._losses.add(self.name, len(lines), error)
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
        self._thread.join(4 * _POLL_SECONDS)
        if self.waiting:
            log.warning(
                "%s: %d events stay in the spool for the next run.", self.name, self.waiting
            )

    def _run(self) -> None:
        delay = _FIRST_RETRY_SECONDS
        while not self._stopped.is_set():
            self._has_work.clear()
            try:
                if not self._send_some() and not self._stopped.is_set():
                    self._has_work.wait()
                delay = _FIRST_RETRY_SECONDS
            except DeployError as error:
                if self.is_up and not self._stopped.is_set():
                    log.warning("%s: %s. Events wait in the spool.", self.name, error)
                self.is_up = False
                self._stopped.wait(delay)
                delay = min(2 * delay, _LONGEST_RETRY_SECONDS)
        self._receiver.close()

    def _send_some(self) -> bool:
        if not (rows := self._spool.oldest(self.name, self._receiver.batch)):
            return False
        try:
            self._receiver.send([line for _, line in rows])
        except Refused as error:
            self._losses.add(self.name, len(rows), error)
        self._spool.remove(self.name, rows[-1][0])
        if not self.is_up:
            log.info("%s is back", self.name)
        self.is_up = True
        return True
