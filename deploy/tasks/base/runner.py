"""What works beneath a predictor: the compiled model, with its pre- and post-processing.

Each task has a subclass, whose `_read` makes its result. The commands use it directly.
"""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from functools import partial
from itertools import chain, groupby, islice
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

import numpy as np
from PIL import Image

from deploy import limits
from deploy.backend.devices.settings import RuntimeSettings
from deploy.backend.model_file import ModelFile, model_id
from deploy.backend.runtime.engine import Session
from deploy.backend.runtime.open_sizes import RecentSizes
from deploy.backend.runtime.pool import Pool
from deploy.backend.stages.base import Tensors
from deploy.backend.stages.graph import Postprocessing
from deploy.card import Card, Readout
from deploy.card.selection import ClassName, Selection, Threshold, Vocabulary
from deploy.errors import ConfigError, InputError, ModelError
from deploy.geometry.placement import Placement
from deploy.media.canvas import canvas_size, first_scale, place
from deploy.media.pictures.decoding import Decoded, Picture, Pixels, decode, decode_for
from deploy.media.pictures.kept import keep
from deploy.media.pictures.memory_use import bytes_waiting
from deploy.task_table import TASKS
from deploy.tasks.base.batching import FrameBatches, batched, in_parallel
from deploy.tasks.base.result import Listed, Result

if TYPE_CHECKING:
    from typing_extensions import Self

    from deploy.media.sources import Frame


R = TypeVar("R", bound=Result)

# In about so many, the networks for throughput save the time that it takes to compile them.
_MANY_RUNS = 16


def sigmoid(x: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(np.minimum(-x, 87)))  # where exp would overflow, the result is 0 anyway


def softmax(x: np.ndarray) -> np.ndarray:
    powers = np.exp(x - x.max())
    return powers / powers.sum()


class Runner(Generic[R]):
    """Any number of threads may share one."""

    task: ClassVar[str]
    has_scores: ClassVar[bool] = False  # its results are a list that the threshold cuts
    gives_objects: ClassVar[bool] = False  # with their places, as COCO's annotations have them
    has_boxes: ClassVar[bool] = False  # they can be tracked and cropped
    gives_text: ClassVar[bool] = False
    _readout: Readout  # a task narrows this to its own kind
    _pool: Pool | None
    tile = False  # for the tasks that can run a picture in pieces
    # The threshold that drops no part of a result; None where it decides rather than drops.
    threshold_for_all: ClassVar[float | None] = 0
    _needs_picture = False  # its results may have to run their picture again

    def __init__(
        self,
        file: ModelFile,
        settings: RuntimeSettings,
        bits: int | None,
        reduced_decode: bool,
        threshold: Threshold | None,
        classes: Iterable[ClassName] | None,
    ) -> None:
        self._settings, self.bits, self.reduced_decode = settings, bits, reduced_decode
        file = self._as_own(file)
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
        self.default_selection = Selection(usual, card.readout.class_thresholds or {})
        self.default_selection = self.selection(threshold, classes)
        self.path, self.sha256 = file.path.absolute(), file.sha256
        self.model_id = model_id(self.sha256)
        self._compile(file)

    @property
    def _usual_threshold(self) -> float:
        return 0.5

    def selection(
        self, threshold: Threshold | None = None, classes: Iterable[ClassName] | None = None
    ) -> Selection:
        """What a call with these arguments gives."""
        if not self.has_scores and (classes is not None or isinstance(threshold, Mapping)):
            raise ConfigError(
                "classes, and thresholds by class, are for detectors and classifiers. "
                f"This model is for {self.task}."
            )
        return self.default_selection.changed(self.vocabulary, threshold, classes)

    @classmethod
    def _as_own(cls, file: ModelFile) -> ModelFile:
        """A runner that opens other tasks' files gives them a card of its own here."""
        return file

    def _compile(self, file: ModelFile) -> None:
        self._pool = Pool(file, self._settings, self.postprocessing_in_use())
        choice = self._pool.choice
        self.device, self.device_reason = ",".join(x.device for x in choice.working), choice.reason
        self.precision = ",".join(x.precision for x in choice.working)
        self.tuning = next(
            (x for x in choice.working if x.device == "CPU"), choice.working[0]
        ).tuning
        self.at_once = self._pool.room
        # Twice what the devices take, so that a picture is ready whenever a part of one falls idle.
        self.in_flight = 2 * self.at_once

    def __copy__(self) -> "Self":
        """It shares the compiled model."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __getstate__(self) -> dict[str, Any]:
        """The path and the settings. The copy compiles the file again, mostly from the cache."""
        return vars(self) | {"_pool": None}

    def pool(self) -> Pool:
        """After unpickling or a fork, it is made at its first use."""
        if self._pool is None or not self._pool.works_here:
            file = ModelFile(self.path)
            if file.sha256 != self.sha256:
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

    def predict(self, picture: Picture, selection: Selection) -> R:
        return self._of_given([picture], selection)[0]

    def _of_given(self, pictures: list[Picture], selection: Selection) -> list[R]:
        decoded = [self.decode_for_network(picture) for picture in pictures]
        results = self._results(decoded, selection)
        for result, given, pixels in zip(results, pictures, decoded, strict=True):
            result._kept = keep(given, pixels, self._needs_picture)
        return results

    def warm_up(self, picture: Pixels) -> None:
        """Run one picture until the model runs as it would on a camera of that size."""
        recent, is_steady = RecentSizes(), False
        while not is_steady:
            self.predict(picture, self.default_selection)
            is_steady = recent.keeps_coming((picture.shape[0], picture.shape[1]))

    def _for_throughput(self, may_compile: bool) -> "Runner[R] | None":
        if not (pool := self.pool().for_throughput(may_compile)):
            return None
        self.in_flight = max(self.in_flight, 2 * pool.room)
        runner = copy(self)
        runner._pool, runner.at_once = pool, pool.room
        return runner

    def predict_all(self, pictures: Sequence[Picture], selection: Selection) -> list[R]:
        runner = self._for_throughput(may_compile=len(pictures) >= _MANY_RUNS * self.card.batch)
        if not runner or len(pictures) < runner.in_flight * self.card.batch:
            runner = self

        # Pillow's images cannot be loaded by two threads, and a list may hold one twice.
        loaded: Iterator[Picture] = (
            self.decode(x) if isinstance(x, Image.Image) else x for x in pictures
        )
        batches = in_parallel(
            partial(runner._of_given, selection=selection),
            batched(loaded, self.card.batch),
            self.in_flight,
            bytes_of=lambda batch: sum(map(bytes_waiting, batch)),
        )
        return [result for batch in batches for result in batch]

    def on_boxes(self, picture: Pixels, found: Any) -> list[R | None]:
        """For each box of a detector's result. One that holds no pixel gives None."""
        crops = self.crops_of(picture, found)
        results = iter(self.predict_all([x for x in crops if x.size], self.selection()))
        return [next(results) if crop.size else None for crop in crops]

    def crops_of(self, picture: Pixels, found: Any) -> list[Pixels]:
        return list(found.crops(picture))

    def on_frames(
        self,
        frames: Iterable["Frame"],
        live: bool = False,
        threshold: Threshold | None = None,
        are_stored: bool = False,
    ) -> Iterator[tuple["Frame", R | InputError]]:
        """Each frame, decoded, with its result or with the reason that it has none.

        If they `are_stored`, no frame is in a hurry, and the throughput is what counts.
        """
        selection, frames = self.selection(threshold), iter(frames)
        if live:
            working = sum(use.failure is None for use in self.pool().uses)
            yield from self._batches(selection).live(frames, working)
            return
        runner = self._for_throughput(may_compile=False) if are_stored else self
        if runner is None:
            yield from self._batches(selection).over(islice(frames, _MANY_RUNS * self.card.batch))
            if (following := next(frames, None)) is None:
                return
            frames, runner = chain([following], frames), self._for_throughput(True) or self
        yield from runner._batches(selection).over(frames)

    def _batches(self, selection: Selection) -> FrameBatches[R]:
        predict = partial(self._results, selection=selection)
        return FrameBatches(self.decode_for_network, predict, self.card.batch, self.in_flight)

    def _results(self, pictures: list[Decoded], selection: Selection) -> list[R]:
        results = [self._selected(x, selection) for x in self._predict(pictures, selection.floor)]
        for result in results:
            result.bits, result.vocabulary = self.bits, self.vocabulary
            result.model_id = self.model_id
        return results

    def _selected(self, result: R, selection: Selection) -> R:
        if selection.is_plain or not isinstance(result, Listed):
            return result
        return result[selection.passes(result.class_id, result.confidence)]

    def _predict(self, pictures: list[Decoded], threshold: float) -> list[R]:
        """Pictures share a run only if their inputs have one size, as padding changes answers."""
        runs = groupby(pictures, lambda picture: canvas_size(picture, self._steps))
        return [result for _, same in runs for result in self.timed(list(same), threshold)[0]]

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

        return self.pool().run(work, canvas_size(pictures[0], self._steps))

    def tensors_for(self, picture: Pixels) -> Tensors:
        """All that passes between the stages, for a comparison with another runtime."""

        def work(session: Session) -> Tensors:
            placements = [place(picture, session.pixels[0], self._steps)]
            tensors = session.run(placements, 0)
            return {name: tensor.copy() for name, tensor in tensors.items()}

        return self.pool().run(work, canvas_size(picture, self._steps))

    def read_outputs(self, tensors: Tensors, placement: Placement) -> R:
        """The first picture's whole result, in tensors that another runtime computed."""
        return self._read(tensors, 0, placement, self.selection(self.threshold_for_all).floor)

    @classmethod
    def postprocessing(cls, card: Card) -> Postprocessing | None:
        """What to move into the last graph."""
        return None

    def postprocessing_in_use(self) -> Postprocessing | None:
        return self.postprocessing(self.card)

    def for_regions(self, min_area: int) -> "Runner[Any]":
        """One that gives a mask's connected regions, as objects."""
        raise ConfigError(f"--regions needs a segmenter, and this model is for {self.task}")

    def _read(self, tensors: Tensors, index: int, placement: Placement, threshold: float) -> R:
        """One picture's result. It must not keep a view of the tensors, which are reused."""
        raise NotImplementedError
