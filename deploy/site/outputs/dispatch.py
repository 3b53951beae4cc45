"""Take events from the cameras to every output: first to the disk, and only then to stdout."""

import json
import logging
import queue
import threading
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Generic, TypeVar

from deploy.errors import DeployError
from deploy.media.pictures.decoding import Pixels
from deploy.pipelines.records import json_line
from deploy.site.config import blaming
from deploy.site.outputs.mqtt import Mqtt
from deploy.site.outputs.sender import Losses, Receiver, Sender
from deploy.site.outputs.snapshots import Snapshots
from deploy.site.outputs.spool import Spool
from deploy.site.outputs.webhook import Webhook
from deploy.site.record.writer import SiteRecord
from deploy.site.schema import Site
from deploy.tasks.base.result import Record

log = logging.getLogger(__name__)

Item = TypeVar("Item")
_TICK_SECONDS = 0.2

Drawing = Callable[[], Pixels]
_MOST_WAITING = 10_000
_MOST_WAITING_FRAMES = 16  # each holds its pixels
_PARTING_SECONDS = 3
_SHOWN_REFUSALS = 5


class Backlog(Generic[Item]):
    def __init__(
        self, work: Callable[[Item], None], most: int, idle: Callable[[], None] = lambda: None
    ) -> None:
        self.failure: BaseException | None = None
        self._queue: queue.Queue[Item] = queue.Queue(most)
        self._work, self._idle, self._is_closing = work, idle, False
        # A daemon, since it may be stuck on a pipe that nobody reads.
        self._thread = threading.Thread(target=self._run, name="events", daemon=True)
        self._thread.start()

    def __len__(self) -> int:
        return self._queue.qsize()

    def add(self, item: Item, waits: Callable[[], bool]) -> bool:
        """False if there is no room. It waits for some while `waits` says so."""
        while True:
            with suppress(queue.Full):
                self._queue.put(item, waits(), _TICK_SECONDS)
                return True
            if not waits() or self.failure:
                return False

    def close(self, seconds: float | None = None) -> None:
        self._is_closing = True
        self._thread.join(seconds)

    def _run(self) -> None:
        try:
            while not (self._is_closing and self._queue.empty()):
                with suppress(queue.Empty):
                    self._work(self._queue.get(timeout=_TICK_SECONDS))
                self._idle()
        except Exception as error:
            self.failure = error


def receivers_of(site: Site, record: SiteRecord | None = None) -> list[Receiver]:
    """None is contacted yet."""
    mqtt: list[Receiver] = [Mqtt(site.mqtt, record)] if site.mqtt else []
    return [*mqtt, Webhook(site.webhook)] if site.webhook else mqtt


class Dispatch:
    def __init__(
        self, site: Site, write: Callable[[str], None], is_patient: bool, resends: bool = False
    ) -> None:
        """With `is_patient`, as for files, a slow disk or stdout is waited for."""
        self.losses, self._is_patient = Losses(), is_patient
        self.senders: list[Sender] = []
        with ExitStack() as stack:
            with blaming("record.file"):
                self.record = stack.enter_context(closing(SiteRecord(site)))
            with blaming("snapshots.folder"):
                self._snapshots = site.snapshots and Snapshots(site.snapshots, self.record.last_run)
            if receivers := receivers_of(site, self.record):
                assert site.spool.file
                with blaming("spool.file"):
                    spool = stack.enter_context(
                        closing(Spool(site.spool.file, site.spool.max_events))
                    )
                    self.senders = [Sender(x, spool, self.losses, resends) for x in receivers]
            self._files = stack.pop_all()
        self._event_outputs = ["stdout", *(sender.name for sender in self.senders)]
        names = self._event_outputs + (["snapshots"] if site.snapshots else [])
        self.losses.by_output.update(dict.fromkeys(names, 0))
        self._printing = Backlog(write, _MOST_WAITING)
        most = _MOST_WAITING_FRAMES if is_patient else _MOST_WAITING
        self._storing = Backlog(self._store, most, self._keep_house)

    def emit(self, events: list[Record], drawing: Drawing | None) -> None:
        if not (self._snapshots and self._snapshots.wanted_by(events)):
            drawing = None
        elif len(self._storing) >= _MOST_WAITING_FRAMES and not self._is_patient:
            drawing = None
            self.losses.add("snapshots", 1, "the disk is too slow")
        if not self._storing.add((events, drawing), lambda: self._is_patient):
            for output in self._event_outputs:
                self.losses.add(output, len(events), "the disk is too slow")

    def overview(self) -> Record:
        """For the page. It reads the disk."""
        with self.record.counting:
            events = list(reversed(self.record.latest))
        receivers = [
            {name: getattr(sender, name) for name in ("name", "is_up", "waiting", "refused")}
            | {
                "problem": sender.problem or (sender.refusal if sender.refused else None),
                "lost": self.losses.by_output[sender.name],
                "refused_events": list(map(json.loads, sender.set_aside.newest(_SHOWN_REFUSALS))),
            }
            for sender in self.senders
        ]
        record = {"record_problem": self.record.problem, "hours": self.record.today()}
        return record | {"events": events, "receivers": receivers}

    def snapshot(self, name: str) -> Path | None:
        return self._snapshots.find(name) if self._snapshots else None

    def check(self) -> None:
        """Raise what stopped a thread, such as a stdout that was closed."""
        if failure := self._storing.failure or self._printing.failure:
            raise failure

    def hurry(self) -> None:
        """The user wants to stop, so nothing is waited for at length."""
        self._is_patient = False

    def close(self) -> None:
        with self._files:
            self._storing.close()
            self._printing.close(None if self._is_patient else _PARTING_SECONDS)
            for sender in self.senders:
                sender.close(_PARTING_SECONDS, self._is_patient)
        for output, count in self.losses.by_output.items():
            if count:
                log.warning("%s: %d lost in all.", output, count)

    def _keep_house(self) -> None:
        self.record.write_if_due()
        if self._snapshots:
            self._snapshots.prune()

    def _store(self, item: tuple[list[Record], Drawing | None]) -> None:
        events, drawing = item
        if self._snapshots and drawing:
            shown = self._snapshots.wanted_by(events)
            try:
                path = self._snapshots.save(shown[0], drawing())
            except (DeployError, OSError) as error:
                self.losses.add("snapshots", 1, error)
            else:
                for event in shown:
                    event["snapshot"] = str(path)
        lines = list(map(json_line, events))
        self.record.add(events, lines)
        for sender in self.senders:
            sender.add(lines)
        for line in lines:
            if not self._printing.add(line, lambda: self._is_patient):
                self.losses.add("stdout", 1, "nothing reads it")
