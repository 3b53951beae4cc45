"""What `deploy predict` does with its sources, on this machine or on a worker."""

from collections.abc import Generator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from deploy.loading import load_to_print
from deploy.media.sources import Source, expand
from deploy.pipelines.outcomes import Bookmark, Outcome, Steps, outcomes
from deploy.tasks.base.predictor import Predictor
from deploy.tasks.base.selection import classes_from

_SHARED_WITH_SECOND = ("device", "precision", "threads", "tune", "top_k")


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
    # From an earlier run that this one goes on with.
    after: Bookmark | None = None
    saved_before: list[Path] = field(default_factory=list)
    last_track: int = 0

    def load(self) -> Predictor[Any]:
        own = self.settings | {"top_k": None} if self.then else self.settings  # it is the second's
        self._predictor = predictor = load_to_print(self.model, **own)
        if self.classes:
            predictor.classes = classes_from(self.classes, predictor.labels)
        self._steps = Steps()
        if self.then or self.track or self.save_crops:
            self._add_steps_for_boxes()
        return predictor

    def _add_steps_for_boxes(self) -> None:
        from deploy.pipelines.chain import Chain, need_boxes
        from deploy.pipelines.tracking.tracker import Tracker

        flag = "--then" if self.then else "--track" if self.track else "--save-crops"
        need_boxes(self._predictor, flag)
        if self.track:
            self._steps.tracker = Tracker(self._predictor.selection())
            self._steps.tracker.number_after(self.last_track)
        if self.then:
            shared = {name: self.settings[name] for name in _SHARED_WITH_SECOND}
            self._steps.chain = Chain(self._predictor, load_to_print(self.then, **shared))

    def outcomes(self, source: Source) -> Generator[Outcome, None, None]:
        with ExitStack() as stack:
            if self.save or self.save_crops:
                # Listed before anything is written, so that no output is taken for an input.
                self._add_savers(source := list(expand(source)), stack)
            yield from outcomes(self._predictor, source, self._steps, self.after)

    def _add_savers(self, inputs: list[Source], stack: ExitStack) -> None:
        from deploy.pipelines.naming import Names
        from deploy.pipelines.saving import CropSaver, Saver

        names = Names((each for each in inputs if isinstance(each, Path)), self.saved_before)
        if self.save:
            saver = Saver(self.save, names, self.segment_seconds)
            self._steps.saver = stack.enter_context(closing(saver))
        if self.save_crops:
            self._steps.crop_saver = CropSaver(self.save_crops, names)
