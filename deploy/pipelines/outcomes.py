"""Running a predictor over sources of which some may be broken."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import groupby
from typing import TYPE_CHECKING, Any, cast

from deploy.errors import InputError
from deploy.media.sources import Frame, Source, Unreadable, frames_and_failures, is_live
from deploy.pipelines.records import error_record, json_line, result_record

if TYPE_CHECKING:
    from deploy.pipelines.saving import Saver
    from deploy.tasks.base.predictor import Predictor
    from deploy.tasks.base.result import Record


@dataclass
class Outcome:
    line: str
    failed: bool = False

    @classmethod
    def of(cls, record: Record) -> Outcome:
        return cls(json_line(record), "error" in record)


def outcomes(
    predictor: Predictor[Any], source: Source, saver: Saver | None = None
) -> Generator[Outcome, None, None]:
    """One outcome for each picture, frame and unreadable source, in order."""
    with closing(frames_and_failures(source, every_page=True)) as items:
        for kind, run in groupby(items, key=type):
            if kind is Unreadable:
                for broken in cast(Iterator[Unreadable], run):
                    yield Outcome.of(error_record(broken.source, broken.error))
            else:
                yield from _predict(predictor, cast(Iterator[Frame], run), is_live(source), saver)


def _predict(
    predictor: Predictor[Any], frames: Iterator[Frame], live: bool, saver: Saver | None
) -> Iterator[Outcome]:
    for frame, result in predictor.attempt(frames, live=live):
        if isinstance(result, InputError):
            yield Outcome.of(error_record(frame.source, result, frame.index))
        else:
            saved = {"saved": str(saver.save(frame, result))} if saver else {}
            yield Outcome.of(result_record(frame.source, result, frame.index, **saved))
