"""What every predictor offers its user: one picture, lists and streams."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from copy import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Literal, TypedDict, TypeVar, overload

from deploy.backend.devices.settings import RuntimeSettings
from deploy.backend.model_file import ModelFile
from deploy.backend.runtime.pool import DeviceUse
from deploy.card import Card
from deploy.card.selection import ClassName, Threshold
from deploy.errors import ConfigError, InputError
from deploy.media.pictures.bit_depth import checked_bits
from deploy.media.pictures.decoding import Picture
from deploy.support.files import PathLike
from deploy.tasks.base.result import Result
from deploy.tasks.base.runner import Runner

if TYPE_CHECKING:
    from typing_extensions import Unpack

R = TypeVar("R", bound=Result)
T = TypeVar("T")

Precision = Literal["f32", "f16", "bf16"]
Hint = Literal["latency", "throughput"]
OnError = Callable[[InputError], object]


class Options(TypedDict, total=False):
    """The keywords that every predictor takes."""

    hint: Hint | None
    threads: int | None
    tune: bool
    bits: int | None
    reduced_decode: bool
    classes: Iterable[ClassName] | None


class FromRunner(Generic[T]):
    """A predictor's attribute that its runner holds, under the same name."""

    def __set_name__(self, kind: type, name: str) -> None:
        self._name = name

    def __get__(self, predictor: "Predictor[Any]", kind: type) -> T:
        return getattr(predictor._runner, self._name) if predictor else self  # type: ignore[return-value]

    def __set__(self, predictor: "Predictor[Any]", value: T) -> None:
        setattr(predictor._runner, self._name, value)


class Predictor(Generic[R]):
    """A compiled model with its pre- and post-processing. Any number of threads may share one."""

    task: ClassVar[str]
    _runner_class: ClassVar[type[Runner[Any]]]

    labels = FromRunner[list[str]]()
    card = FromRunner[Card]()
    model_id = FromRunner[str]()
    device = FromRunner[str]()
    device_reason = FromRunner[str]()
    precision = FromRunner[str]()
    tuning = FromRunner[str]()
    in_flight = FromRunner[int]()
    bits = FromRunner[int | None]()
    reduced_decode = FromRunner[bool]()

    def __init_subclass__(cls, runner: type[Runner[Any]] | None = None) -> None:
        super().__init_subclass__()
        if runner:
            cls._runner_class, cls.task = runner, runner.task

    def __init__(
        self,
        path: PathLike | ModelFile,
        device: str = "AUTO",
        threshold: Threshold | None = None,
        precision: Precision | None = None,
        *,
        hint: Hint | None = None,
        threads: int | None = None,
        tune: bool = True,
        bits: int | None = None,
        reduced_decode: bool = False,
        classes: Iterable[ClassName] | None = None,
    ) -> None:
        settings, bits = RuntimeSettings(device, precision, hint, threads, tune), checked_bits(bits)
        file = path if isinstance(path, ModelFile) else ModelFile(path)
        self._runner: Runner[R] = self._runner_for(file)(
            file, settings, bits, reduced_decode, threshold, classes
        )

    def _runner_for(self, file: ModelFile) -> type[Runner[Any]]:
        return self._runner_class

    def __copy__(self) -> "Predictor[R]":
        """With its own threshold and classes."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _runner=copy(self._runner))
        return twin

    @property
    def threshold(self) -> float:
        """Of the classes that have none of their own."""
        return self._runner.default_selection.threshold

    @threshold.setter
    def threshold(self, threshold: Threshold) -> None:
        self._runner.default_selection = self._runner.selection(threshold)

    @property
    def classes(self) -> list[int] | None:
        """The ids of those that are given, or None for all."""
        chosen = self._runner.default_selection.classes
        return None if chosen is None else list(chosen)

    @classes.setter
    def classes(self, classes: Iterable[ClassName] | None) -> None:
        chosen = None if classes is None else self._runner.selection(classes=classes).classes
        self._runner.default_selection = replace(self._runner.default_selection, classes=chosen)

    @property
    def devices(self) -> list[DeviceUse]:
        """What each device has done so far, and why any gets no work."""
        return self._runner.pool().uses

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
        selection = self._runner.selection(threshold, classes)
        if isinstance(img, list | tuple):
            return self._runner.predict_all(img, selection)
        return self._runner.predict(img, selection)

    def stream(
        self, source: Any, threshold: Threshold | None = None, *, on_error: OnError | None = None
    ) -> Iterator[R]:
        """Results in order for a folder, glob, video, camera, URL or iterable of pictures.

        Each has its `frame`, with `image`, `source`, `index` and `time`. A file that cannot
        be read raises its error, unless `on_error` takes it, and then the stream goes on.
        """
        from deploy.media.sources import frames, is_live
        from deploy.media.stream_frames import RecentFrames

        recent = RecentFrames(self.bits)
        with closing(frames(source, goes_on=on_error is not None)) as pictures:
            # An iterator may be a camera of the caller's own.
            are_stored = not isinstance(source, Iterator)
            results = self._runner.on_frames(pictures, is_live(source), threshold, are_stored)
            for frame, result in results:
                if not isinstance(result, InputError):
                    result.frame = recent.of(frame)
                    yield result
                elif on_error is None:
                    raise result
                else:
                    recent.skip()
                    on_error(result)


class TilingPredictor(Predictor[R]):
    tile = FromRunner[bool]()

    def __init__(
        self,
        path: PathLike | ModelFile,
        device: str = "AUTO",
        threshold: Threshold | None = None,
        precision: Precision | None = None,
        *,
        tile: bool = False,
        **options: "Unpack[Options]",
    ) -> None:
        if tile and options.get("reduced_decode"):
            raise ConfigError("tiles need every pixel, which a reduced decode drops. Choose one.")
        super().__init__(path, device, threshold, precision, **options)
        self.tile = tile


def give_regions(predictor: Predictor[Any], min_area: int) -> None:
    """From now on, a segmenter gives its masks' regions."""
    predictor._runner = predictor._runner.for_regions(min_area)


def runner_of(predictor: Predictor[R]) -> Runner[R]:
    """For our own tools, which need more than a user does."""
    return predictor._runner
