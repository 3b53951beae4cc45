"""Take events from the cameras to every output: first to the disk, and only then to stdout."""

import logging
from collections.abc import Callable
from contextlib import ExitStack, closing

from deploy.errors import DeployError
from deploy.media.pictures import Pixels
from deploy.pipelines.records import json_line
from deploy.pipelines.site.outputs.backlog import Backlog
from deploy.pipelines.site.outputs.losses import Losses
from deploy.pipelines.site.outputs.mqtt import Mqtt
from deploy.pipelines.site.outputs.sender import Receiver, Sender
from deploy.pipelines.site.outputs.snapshots import Snapshots
from deploy.pipelines.site.outputs.spool import Spool
from deploy.pipelines.site.outputs.webhook import Webhook
from deploy.pipelines.site.reading import blaming
from deploy.pipelines.site.schema import Site
from deploy.tasks.base.result import Record

log = logging.getLogger(__name__)

Drawing = Callable[[], Pixels]
_MOST_WAITING = 10_000
_MOST_WAITING_FRAMES = 16  # each holds its pixels
_PARTING_SECONDS = 3


def receivers_of(site: Site) -> list[Receiver]:
    """They connect at their first event."""
    mqtt: list[Receiver] = [Mqtt(site.mqtt)] if site.mqtt else []
    return [*mqtt, Webhook(site.webhook)] if site.webhook else mqtt


class Dispatch:
    def __init__(self, site: Site, write: Callable[[str], None], is_patient: bool) -> None:
        """With `is_patient`, as for files, a slow disk or stdout is waited for."""
        self.losses, self._is_patient = Losses(), is_patient
        self.senders: list[Sender] = []
        with ExitStack() as stack:
            with blaming("snapshots.folder"):
                self._snapshots = site.snapshots and Snapshots(site.snapshots)
            if receivers := receivers_of(site):
                assert site.spool.file
                with blaming("spool.file"):
                    spool = stack.enter_context(
                        closing(Spool(site.spool.file, site.spool.max_events))
                    )
                self.senders = [Sender(receiver, spool, self.losses) for receiver in receivers]
            self._spool = stack.pop_all()
        self._event_outputs = ["stdout", *(sender.name for sender in self.senders)]
        names = self._event_outputs + (["snapshots"] if site.snapshots else [])
        self.losses.by_output.update(dict.fromkeys(names, 0))
        self._printing = Backlog(write, _MOST_WAITING)
        most = _MOST_WAITING_FRAMES if is_patient else _MOST_WAITING
        prune = self._snapshots.prune if self._snapshots else lambda: None
        self._storing = Backlog(self._store, most, prune)

    def emit(self, events: list[Record], drawing: Drawing | None) -> None:
        if not (self._snapshots and self._snapshots.wanted_by(events)):
            drawing = None
        elif len(self._storing) >= _MOST_WAITING_FRAMES and not self._is_patient:
            drawing = None
            self.losses.add("snapshots", 1, "the disk is too slow")
        if not self._storing.add((events, drawing), lambda: self._is_patient):
            for output in self._event_outputs:
                self.losses.add(output, len(events), "the disk is too slow")

    def check(self) -> None:
        """Raise what stopped a thread, such as a stdout that was closed."""
        if failure := self._storing.failure or self._printing.failure:
            raise failure

    def hurry(self) -> None:
        """The user wants to stop, so nothing is waited for at length."""
        self._is_patient = False

    def close(self) -> None:
        with self._spool:
            self._storing.close()
            self._printing.close(None if self._is_patient else _PARTING_SECONDS)
            for sender in self.senders:
                sender.close(_PARTING_SECONDS, self._is_patient)
        for output, count in self.losses.by_output.items():
            if count:
                log.warning("%s: %d lost in all.", output, count)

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
        for sender in self.senders:
            sender.add(lines)
        for line in lines:
            if not self._printing.add(line, lambda: self._is_patient):
                self.losses.add("stdout", 1, "nothing reads it")
