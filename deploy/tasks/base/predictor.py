"""What every predictor shares: loading, one picture, lists and streams."""

import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar, overload

from PIL import Image

from deploy import limits
from deploy.backend.choice import choose
from deploy.backend.engine import Session
from deploy.backend.model_file import ModelFile
from deploy.backend.pool import DeviceUse, Pool
from deploy.backend.settings import Settings
from deploy.backend.stages.base import Tensors
from deploy.backend.stages.graph import Ending
from deploy.card import Card, Readout
from deploy.errors import ConfigError, InputError, ModelError
from deploy.files import PathLike
from deploy.geometry.placement import Placement
from deploy.media.canvas import first_scale, place
from deploy.media.depth import checked_bits
from deploy.media.footprint import bytes_waiting
from deploy.media.pictures import Decoded, Picture, Pixels, decode, decode_for
from deploy.media.read_ahead import batched, in_parallel
from deploy.task_table import TASKS
from deploy.tasks.base.result import Listed, Result
from deploy.tasks.base.selection import ClassName, Selection, Threshold, Vocabulary

if TYPE_CHECKING:
    from deploy.media.sources import Frame

R = TypeVar("R", bound=Result)


class _Usual(float):
    """A default, told apart from the same number typed, since a model's config may have its own."""


USUAL_THRESHOLD = _Usual(0.5)


class Predictor(Generic[R]):
    """A compiled model with its pre- and post-processing. Any number of threads may share one."""

    task: ClassVar[str]
    has_scores: ClassVar[bool] = False  # its results are a list that the threshold cuts
    gives_objects: ClassVar[bool] = False  # with their places, as COCO's annotations have them
    has_boxes: ClassVar[bool] = False  # they can be tracked and cropped
    _readout: Readout  # a task narrows this to its own kind
    _pool: Pool | None
    # The threshold that drops no part of a result; None where it decides rather than drops.
    threshold_for_all: ClassVar[float | None] = 0
    _usual_threshold: ClassVar[float] = 0.5

    def __init__(
        self,
        path: PathLike | ModelFile,
        device: str = "AUTO",
        threshold: Threshold | None = USUAL_THRESHOLD,
        precision: str | None = None,
        *,
        hint: str = "latency",
        threads: int | None = None,
        tune: bool = True,
        bits: int | None = None,
        reduced_decode: bool = False,
        classes: Iterable[ClassName] | None = None,
    ) -> None:
        self._settings = Settings(device, precision, hint, threads, tune)
        self.bits, self.reduced_decode = checked_bits(bits), reduced_decode
        file = self._as_own(path if isinstance(path, ModelFile) else ModelFile(path))
        self.card = card = file.usable_card()
        assert card.task and card.preprocess and card.readout
        if card.task != self.task:
            raise ModelError(
                f"{file.path} is for {card.task}, not {self.task}. "
                f"Open it with deploy.{TASKS[card.task].predictor} or deploy.load."
            )
        self.labels, self._steps, self._readout = card.labels, card.preprocess, card.readout
        usual = self._usual_threshold if card.readout.threshold is None else card.readout.threshold
        self.vocabulary = Vocabulary(card.labels, card.readout.classes)
        self._selection = Selection(usual)
        self._selection = self.selection(
            None if threshold is USUAL_THRESHOLD else threshold, classes
        )
        self.path, self._content = file.path.absolute(), file.key
        self._compile(file)

    @property
    def threshold(self) -> float:
        """Of the classes that have none of their own."""
        return self._selection.threshold

    @threshold.setter
    def threshold(self, threshold: Threshold) -> None:
        self._selection = self.selection(threshold)

    @property
    def classes(self) -> list[int] | None:
        """The ids of those that are given, or None for all."""
        return None if self._selection.classes is None else list(self._selection.classes)

    @classes.setter
    def classes(self, classes: Iterable[ClassName] | None) -> None:
        chosen = None if classes is None else self.selection(classes=classes).classes
        self._selection = replace(self._selection, classes=chosen)

    def selection(
        self, threshold: Threshold | None = None, classes: Iterable[ClassName] | None = None
    ) -> Selection:
        """What a call with these arguments gives."""
        if not self.has_scores and (classes is not None or isinstance(threshold, Mapping)):
            raise ConfigError(
                "classes, and thresholds by class, are for detectors and classifiers. "
                f"This model is for {self.task}."
            )
        return self._selection.changed(self.vocabulary, threshold, classes)

    @classmethod
    def _as_own(cls, file: ModelFile) -> ModelFile:
        """A predictor that opens other tasks' files gives them a card of its own here."""
        return file

    def _compile(self, file: ModelFile) -> None:
        choice = choose(file, self._settings, self.ending(self.card))
        self.device, self.device_reason = ",".join(x.device for x in choice.working), choice.reason
        self.precision = ",".join(x.precision for x in choice.working)
        self.tuning = next(
            (x for x in choice.working if x.device == "CPU"), choice.working[0]
        ).tuning
        self._pool = Pool(self.card, choice)
        self.at_once = self._pool.room
        # Twice what the devices take, so that a picture is ready whenever a part of one falls idle.
        self.in_flight = 2 * self.at_once

    @property
    def devices(self) -> list[DeviceUse]:
        """What each device has done so far, and why any gets no work."""
        return self._working_pool().uses

    def __getstate__(self) -> dict[str, Any]:
        """The path and the settings. The copy compiles the file again, mostly from the cache."""
        return {name: value for name, value in vars(self).items() if name != "_pool"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._pool = None

    def _working_pool(self) -> Pool:
        """After unpickling or a fork, it is made at its first use."""
        if self._pool is None or not self._pool.works_here:
            file = ModelFile(self.path)
            if file.key != self._content:
                raise ModelError(f"{self.path} has changed since it was loaded. Load it again.")
            self._compile(self._as_own(file))
        assert self._pool
        return self._pool

    def decode(self, picture: Picture, most_pixels: int = limits.PICTURE_PIXELS) -> Pixels:
        """The 8-bit BGR array that `predict` makes of a picture."""
        return decode(picture, most_pixels, self.bits)

    def decode_for_network(
        self, picture: Picture, most_pixels: int = limits.PICTURE_PIXELS
    ) -> Decoded:
        """Like `decode`, but `reduced_decode` leaves a large JPEG no larger than it need be."""
        if not self.reduced_decode:
            return self.decode(picture, most_pixels)
        return decode_for(picture, most_pixels, self.bits, partial(first_scale, self._steps))

    @overload
    def predict(
        self,
        img: list[Any] | tuple[Any, ...],
        threshold: Threshold | None = None,
        *,
        classes: Iterable[ClassName] | None = None,
    ) -> list[R]: ...

    @overload
    def predict(
        self,
        img: Picture,
        threshold: Threshold | None = None,
        *,
        classes: Iterable[ClassName] | None = None,
    ) -> R: ...

    def predict(self, img: Any, threshold: Any = None, *, classes: Any = None) -> R | list[R]:
        """The result for a path, encoded bytes, a PIL image or a BGR array. A list gives a list."""
        selection = self.selection(threshold, classes)
        if not isinstance(img, list | tuple):
            return self._results([self.decode_for_network(img)], selection)[0]

        def work(batch: list[Picture]) -> list[R]:
            return self._results([self.decode_for_network(x) for x in batch], selection)

        self._working_pool()  # once, and not by each worker
        # Pillow's images cannot be loaded by two threads, and a list may hold one twice.
        pictures = (self.decode(x) if isinstance(x, Image.Image) else x for x in img)
        batches = in_parallel(
            work,
            batched(pictures, self.card.batch),
            self.in_flight,
            bytes_of=lambda batch: sum(map(bytes_waiting, batch)),
        )
        return [result for batch in batches for result in batch]

    def on_boxes(self, picture: Pixels, found: Any) -> list[R | None]:
        """For each box of a detector's result. One that holds no pixel gives None."""
        crops = found.crops(picture)
        results = iter(self.predict([crop for crop in crops if crop.size]))
        return [next(results) if crop.size else None for crop in crops]

    def stream(self, source: Any, threshold: Threshold | None = None) -> Iterator[R]:
        """Results in order for a folder, glob, video, camera, URL or iterable of pictures.

        Each has its `frame`, with `image`, `source`, `index` and `time`.
        """
        from deploy.media.shots import Shots
        from deploy.media.sources import frames, is_live

        shots = Shots(self.bits)
        with closing(frames(source)) as pictures:
            for frame, outcome in self.attempt(pictures, is_live(source), threshold):
                if isinstance(outcome, InputError):
                    raise outcome
                outcome.frame = shots.of(frame)
                yield outcome

    def attempt(
        self, frames: Iterable["Frame"], live: bool = False, threshold: Threshold | None = None
    ) -> Iterator[tuple["Frame", R | InputError]]:
        """Each frame, decoded, with its result or with the reason that it has none."""
        from deploy.media.attempts import Attempts

        predict = partial(self._results, selection=self.selection(threshold))
        working = sum(use.failure is None for use in self.devices)
        attempts = Attempts(self.decode_for_network, predict, self.card.batch, self.in_flight)
        yield from attempts.live(frames, working) if live else attempts.over(frames)

    def _results(self, pictures: list[Decoded], selection: Selection) -> list[R]:
        results = [self._selected(x, selection) for x in self._predict(pictures, selection.floor)]
        for result in results:
            result.bits, result.vocabulary = self.bits, self.vocabulary
        return results

    def _selected(self, result: R, selection: Selection) -> R:
        if selection.is_plain or not isinstance(result, Listed):
            return result
        return result[selection.passes(result.class_id, result.confidence)]

    def _predict(self, pictures: list[Decoded], threshold: float) -> list[R]:
        return self.timed(pictures, threshold)[0]

    def timed(self, pictures: list[Decoded], threshold: float) -> tuple[list[R], list[float]]:
        """One batch's results, and the clock before and after each of its three stages."""

        def work(session: Session) -> tuple[list[R], list[float]]:
            clock = [time.perf_counter()]
            placements = [place(p, session.pixels[i], self._steps) for i, p in enumerate(pictures)]
            clock.append(time.perf_counter())
            tensors = session.run(placements, threshold)
            clock.append(session.network_ended)
            results = [self._read(tensors, i, p, threshold) for i, p in enumerate(placements)]
            return results, [*clock, time.perf_counter()]

        return self._working_pool().run(work)

    def tensors_for(self, picture: Pixels) -> Tensors:
        """All that passes between the stages, for a comparison with another runtime."""

        def work(session: Session) -> Tensors:
            placements = [place(picture, session.pixels[0], self._steps)]
            tensors = session.run(placements, 0)
            return {name: tensor.copy() for name, tensor in tensors.items()}

        return self._working_pool().run(work)

    def read_outputs(self, tensors: Tensors, placement: Placement) -> R:
        """The first picture's whole result, in tensors that another runtime computed."""
        return self._read(tensors, 0, placement, self.selection(self.threshold_for_all).floor)

    @classmethod
    def ending(cls, card: Card) -> Ending | None:
        """Post-processing to move into the last graph."""
        return None

    def _read(self, tensors: Tensors, index: int, placement: Placement, threshold: float) -> R:
        """One picture's result. It must not keep a view of the tensors, which are reused."""
        raise NotImplementedError
