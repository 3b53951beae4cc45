"""Running a predictor over sources of which some may be broken."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import dropwhile, groupby
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from deploy.errors import InputError
from deploy.media.sources import Frame, Source, Unreadable, frames_and_failures, is_live
from deploy.pipelines.records import error_record, json_line, result_record, size_of

if TYPE_CHECKING:
    from deploy.pipelines.chain import Chain
    from deploy.pipelines.saving import CropSaver, Saver
    from deploy.pipelines.tracking.tracker import Tracker
    from deploy.tasks.base.predictor import Predictor
    from deploy.tasks.base.result import Record


@dataclass
class Outcome:
    line: str
    failed: bool = False

    @classmethod
    def of(cls, record: Record) -> Outcome:
        return cls(json_line(record), "error" in record)


class Bookmark(NamedTuple):
    """The last frame that an earlier run reached."""

    source: str
    frame: int

    def covers(self, item: Frame | Unreadable) -> bool:
        is_own = isinstance(item, Frame) and item.source == self.source
        return is_own and (cast(Frame, item).index or 0) <= self.frame


@dataclass
class Steps:
    """What follows the model, in this order."""

    tracker: Tracker | None = None
    chain: Chain | None = None
    saver: Saver | None = None
    crop_saver: CropSaver | None = None

    def record(self, frame: Frame, result: Any) -> Record:
        if self.tracker:
            if frame.index == 0 and not frame.received:  # another video begins
                self.tracker.reset()
            self.tracker.fit(size_of(frame))
            result = self.tracker.update(result, frame.clock)
        if self.chain:
            result = self.chain.complete(result, frame.picture)
        saved = {"saved": str(self.saver.save(frame, result))} if self.saver else {}
        record = result_record(frame, result, **saved)
        if self.crop_saver:
            paths = self.crop_saver.save(frame, result)
            for entry, path in zip(record["results"], paths, strict=True):
                entry["crop"] = path and str(path)
        return record


def outcomes(
    predictor: Predictor[Any],
    source: Source,
    steps: Steps | None = None,
    after: Bookmark | None = None,
) -> Generator[Outcome, None, None]:
    """One outcome for each picture, frame and unreadable source, in order."""
    with closing(frames_and_failures(source)) as items:
        for kind, run in groupby(dropwhile(after.covers, items) if after else items, key=type):
            if kind is Unreadable:
                for broken in cast(Iterator[Unreadable], run):
                    yield Outcome.of(error_record(broken.source, broken.error))
            else:
                frames = cast(Iterator[Frame], run)
                yield from _predict(predictor, frames, is_live(source), steps or Steps())


def _predict(
    predictor: Predictor[Any], frames: Iterator[Frame], live: bool, steps: Steps
) -> Iterator[Outcome]:
    threshold = steps.tracker.faintest if steps.tracker else None
    for frame, result in predictor.attempt(frames, live, threshold):
        if isinstance(result, InputError):
            yield Outcome.of(error_record(frame.source, result, frame.index))
        else:
            yield Outcome.of(steps.record(frame, result))
