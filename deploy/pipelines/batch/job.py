"""What `deploy predict` does with its sources, on this machine or on a worker."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from itertools import dropwhile, groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from deploy.card.selection import classes_from
from deploy.errors import InputError
from deploy.loading import load_to_print
from deploy.media.sources import Frame, Source, Unreadable, expand, frames_and_failures, is_live
from deploy.pipelines.records import error_record, result_record, size_of
from deploy.tasks.base.predictor import Predictor, give_regions, runner_of

if TYPE_CHECKING:
    from deploy.pipelines.batch.saving import CropSaver, Saver
    from deploy.pipelines.chain import Chain
    from deploy.pipelines.tracking.tracker import Tracker
    from deploy.tasks.base.result import Record


_SHARED_WITH_SECOND = ("device", "precision", "threads", "tune", "top_k")


class Bookmark(NamedTuple):
    """The last frame that an earlier run reached."""

    source: str
    frame: int

    def covers(self, item: Frame | Unreadable) -> bool:
        is_own = isinstance(item, Frame) and item.source == self.source
        return is_own and (cast(Frame, item).index or 0) <= self.frame


@dataclass
class LaterSteps:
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


def _records(
    predictor: Predictor[Any],
    source: Source,
    steps: LaterSteps,
    after: Bookmark | None,
) -> Generator[Record, None, None]:
    """One record for each picture, frame and unreadable source, in order."""
    with closing(frames_and_failures(source)) as items:
        for kind, run in groupby(dropwhile(after.covers, items) if after else items, key=type):
            if kind is Unreadable:
                for broken in cast(Iterator[Unreadable], run):
                    yield error_record(broken.source, broken.error)
            else:
                frames = cast(Iterator[Frame], run)
                yield from _predict(predictor, frames, is_live(source), steps)


def _predict(
    predictor: Predictor[Any], frames: Iterator[Frame], live: bool, steps: LaterSteps
) -> Iterator[Record]:
    threshold = steps.tracker.faintest if steps.tracker else None
    for frame, result in runner_of(predictor).on_frames(frames, live, threshold):
        if isinstance(result, InputError):
            yield error_record(frame.source, result, frame.index)
        else:
            yield steps.record(frame, result)


@dataclass
class Job:
    model: str
    settings: dict[str, Any]  # those of `deploy.load`
    classes: list[str] = field(default_factory=list)  # as typed
    then: str | None = None
    track: bool = False
    save: Path | None = None
    save_crops: Path | None = None
    segment_seconds: float | None = None
    orientation: str | None = None  # for the last model, which is a recogniser
    min_area: int | None = None  # of a segmenter's regions, if they are wanted
    # From an earlier run that this one goes on with.
    after: Bookmark | None = None
    saved_before: list[Path] = field(default_factory=list)
    last_track: int = 0

    def load(self) -> Predictor[Any]:
        # Those two are the last model's.
        own = self.settings | ({"top_k": None} if self.then else {"orientation": self.orientation})
        self._predictor = predictor = load_to_print(self.model, **own)
        if self.min_area is not None:
            give_regions(predictor, self.min_area)
        if self.classes:
            predictor.classes = classes_from(self.classes, predictor.labels)
        self._steps = LaterSteps()
        if self.then or self.track or self.save_crops:
            self._add_steps_for_boxes()
        return predictor

    def _add_steps_for_boxes(self) -> None:
        from deploy.pipelines.chain import chain_of, need_boxes
        from deploy.pipelines.tracking.tracker import Tracker

        flag = "--then" if self.then else "--track" if self.track else "--save-crops"
        need_boxes(self._predictor, flag)
        if self.track:
            self._steps.tracker = Tracker(runner_of(self._predictor).selection())
            self._steps.tracker.number_after(self.last_track)
        if self.then:
            shared = {name: self.settings[name] for name in _SHARED_WITH_SECOND}
            self._steps.chain = chain_of(self._predictor, [self.then], self.orientation, **shared)

    def records(self, source: Source) -> Generator[Record, None, None]:
        with ExitStack() as stack:
            if self.save or self.save_crops:
                # Listed before anything is written, so that no output is taken for an input.
                self._add_savers(source := list(expand(source)), stack)
            yield from _records(self._predictor, source, self._steps, self.after)

    def _add_savers(self, inputs: list[Source], stack: ExitStack) -> None:
        from deploy.pipelines.batch.saving import CropSaver, Saver
        from deploy.pipelines.output_names import Names

        names = Names((each for each in inputs if isinstance(each, Path)), self.saved_before)
        if self.save:
            saver = Saver(self.save, names, self.segment_seconds)
            self._steps.saver = stack.enter_context(closing(saver))
        if self.save_crops:
            self._steps.crop_saver = CropSaver(self.save_crops, names)
