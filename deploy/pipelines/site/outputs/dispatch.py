"""Take events from the cameras to every output: first to the disk, and only then to stdout."""

import json
import logging
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path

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
from deploy.pipelines.site.record.writer import SiteRecord
from deploy.pipelines.site.schema import Site
from deploy.tasks.base.result import Record

log = logging.getLogger(__name__)

Drawing = Callable[[], Pixels]
_MOST_WAITING = 10_000
_MOST_WAITING_FRAMES = 16  # each holds its pixels
_PARTING_SECONDS = 3
_SHOWN_REFUSALS = 5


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
