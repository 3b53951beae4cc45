"""What every predictor shares: loading, one picture, lists and streams."""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import islice
from numbers import Real
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar, overload

import cv2
import numpy as np

from deploy.card import Task
from deploy.errors import ConfigError, InputError, ModelError
from deploy.files import PathLike
from deploy.geometry.placement import Placement
from deploy.media.pictures import Picture, Pixels, decode
from deploy.results import Result
from deploy.runtime.compiler import compile_model
from deploy.runtime.engine import Engine, Tensors
from deploy.runtime.model_file import ModelFile
from deploy.runtime.overlap import overlapped
from deploy.runtime.preprocess import place
from deploy.runtime.settings import Settings

if TYPE_CHECKING:
    from deploy.media.sources import Frame

R = TypeVar("R", bound=Result)

_CLASS_NAMES = {
    "detection": "Detector", "classification": "Classifier", "segmentation": "Segmenter",
    "embedding": "Embedder",
}  # fmt: skip


class _Usual(float):
    """A default, told apart from the same number typed, since a model's config may have its own."""


USUAL_THRESHOLD = _Usual(0.5)


class Predictor(Generic[R]):
    """A compiled model with its pre- and post-processing. Any number of threads may share one."""

    task: ClassVar[Task]
    # The threshold that drops no part of a result; None where it decides rather than drops.
    threshold_for_all: ClassVar[float | None] = 0
    _usual_threshold: ClassVar[float] = 0.5

    def __init__(
        self,
        path: PathLike | ModelFile,
        device: str = "AUTO",
        threshold: float | None = USUAL_THRESHOLD,
        precision: str | None = None,
        *,
        hint: str = "latency",
        threads: int | None = None,
        tune: bool = True,
    ) -> None:
        settings = Settings(device, precision, hint, threads, tune)
        file = path if isinstance(path, ModelFile) else ModelFile(path)
        self.card = card = file.usable_card()
        assert card.task and card.preprocess and card.readout
        if card.task != self.task:
            raise ModelError(
                f"{file.path} is for {card.task}, not {self.task}. "
                f"Open it with deploy.{_CLASS_NAMES[card.task]} or deploy.load."
            )
        self.labels, self._steps, self._readout = card.labels, card.preprocess, card.readout
        usual = self._usual_threshold if card.readout.threshold is None else card.readout.threshold
        self.threshold = _checked(None if threshold is USUAL_THRESHOLD else threshold, usual)

        compiled = compile_model(file, settings)
        self.device, self.device_reason = compiled.device, compiled.reason
        self.precision, self.tuning = compiled.precision, compiled.tuning
        # Twice what the device takes, so that a picture is ready whenever a part of it falls idle.
        self.in_flight = 2 * compiled.stages[0].get_property("OPTIMAL_NUMBER_OF_INFER_REQUESTS")
        self._engine = Engine(card, compiled)
        # After a resize, OpenCV's threads keep spinning on the cores that the network then needs.
        if compiled.device == "CPU" and "OPENCV_FOR_THREADS_NUM" not in os.environ:
            cv2.setNumThreads(1)

    @overload
    def predict(
        self, img: list[Any] | tuple[Any, ...], threshold: float | None = None
    ) -> list[R]: ...

    @overload
    def predict(self, img: Picture, threshold: float | None = None) -> R: ...

    def predict(self, img: Any, threshold: float | None = None) -> R | list[R]:
        """The result for a path, encoded bytes, a PIL image or a BGR array. A list gives a list."""
        least = _checked(threshold, self.threshold)
        if not isinstance(img, list | tuple):
            return self._predict([decode(img)], least)[0]

        def work(batch: list[Picture]) -> list[R]:
            return self._predict([decode(picture) for picture in batch], least)

        batches = overlapped(work, _batched(img, self.card.batch), self.in_flight)
        return [result for batch in batches for result in batch]

    def stream(self, source: Any, threshold: float | None = None) -> Iterator[R]:
        """Results in order for a folder, glob, video, camera, URL or iterable of pictures."""
        from deploy.media.sources import frames, is_live

        with closing(frames(source)) as pictures:
            for _, outcome in self.attempt(pictures, is_live(source), threshold):
                if isinstance(outcome, InputError):
                    raise outcome
                yield outcome

    def attempt(
        self, frames: Iterable["Frame"], live: bool = False, threshold: float | None = None
    ) -> Iterator[tuple["Frame", R | InputError]]:
        """Each frame, decoded, with its result or with the reason that it has none."""
        work = partial(self._attempt, threshold=_checked(threshold, self.threshold))
        if live:  # frames taken ahead would only grow stale
            batches: Iterator[Any] = map(work, _batched(frames, 1))
        else:
            owned = map(_own_copy, frames)
            batches = overlapped(work, _batched(owned, self.card.batch), self.in_flight)
        for batch in batches:
            yield from batch

    def _attempt(
        self, frames: list["Frame"], threshold: float
    ) -> list[tuple["Frame", R | InputError]]:
        decoded: list[Pixels | InputError] = []
        for frame in frames:
            try:
                decoded.append(decode(frame.picture))
            except InputError as error:
                decoded.append(error)
        good = [picture for picture in decoded if not isinstance(picture, InputError)]
        results = iter(self._predict(good, threshold) if good else [])
        return [
            (frame, picture)
            if isinstance(picture, InputError)
            else (replace(frame, picture=picture), next(results))
            for frame, picture in zip(frames, decoded, strict=True)
        ]

    def _predict(self, pictures: list[Pixels], threshold: float) -> list[R]:
        return self.timed(pictures, threshold)[0]

    def timed(self, pictures: list[Pixels], threshold: float) -> tuple[list[R], list[float]]:
        """One batch's results, and the clock before and after each of its three stages."""
        with self._engine.session() as session:
            clock = [time.perf_counter()]
            placements = [place(p, session.pixels[i], self._steps) for i, p in enumerate(pictures)]
            clock.append(time.perf_counter())
            tensors = session.run_network(placements, threshold)
            clock.append(time.perf_counter())
            tensors = session.run_rest(tensors, placements, threshold)
            results = [self._read(tensors, i, p, threshold) for i, p in enumerate(placements)]
        return results, [*clock, time.perf_counter()]

    def tensors_for(self, picture: Pixels) -> Tensors:
        """All that passes between the stages, for a comparison with another runtime."""
        with self._engine.session() as session:
            placements = [place(picture, session.pixels[0], self._steps)]
            tensors = session.run_rest(session.run_network(placements, 0), placements, 0)
            return {name: tensor.copy() for name, tensor in tensors.items()}

    def read_outputs(self, tensors: Tensors, placement: Placement) -> R:
        """The first picture's whole result, in tensors that another runtime computed."""
        return self._read(tensors, 0, placement, _checked(self.threshold_for_all, self.threshold))

    def _read(self, tensors: Tensors, index: int, placement: Placement, threshold: float) -> R:
        """One picture's result. It must not keep a view of the tensors, which are reused."""
        raise NotImplementedError


def _checked(threshold: object, default: float) -> float:
    if threshold is None:
        return default
    if not isinstance(threshold, Real) or not 0 <= float(threshold) <= 1:
        raise ConfigError(f"threshold must be a number from 0 to 1, not {threshold!r}")
    return float(threshold)


def _batched(items: Iterable[Any], size: int) -> Iterator[list[Any]]:
    rest = iter(items)
    while batch := list(islice(rest, size)):
        yield batch


def _own_copy(frame: "Frame") -> "Frame":
    """A caller's generator may refill one array while earlier frames are still waiting."""
    is_borrowed = isinstance(frame.picture, np.ndarray) and frame.index is None
    return replace(frame, picture=np.array(frame.picture)) if is_borrowed else frame
