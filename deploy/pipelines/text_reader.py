"""From a picture to its lines of text."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, overload

import deploy
from deploy.card.selection import checked_threshold
from deploy.loading import exported
from deploy.media.pictures.decoding import Picture
from deploy.pipelines.chain import Chain
from deploy.support.files import PathLike
from deploy.tasks.base.predictor import OnError, Options, Precision

if TYPE_CHECKING:
    from typing_extensions import Unpack

USUAL_THRESHOLD = 0.5
_OF_WHOLE_PICTURES = ("bits", "reduced_decode", "classes")


class TextReader:
    """A text detector, a recogniser, and perhaps a classifier of lines that are upside down.

    A line whose text has a confidence below `threshold` is left out.
    """

    def __init__(
        self,
        detector: PathLike,
        recognizer: PathLike,
        orientation: PathLike | None = None,
        threshold: float = USUAL_THRESHOLD,
        *,
        device: str = "AUTO",
        precision: Precision | None = None,
        **options: "Unpack[Options]",
    ) -> None:
        self.threshold = checked_threshold(threshold)
        self.detector = deploy.TextDetector(exported(detector), device, None, precision, **options)
        shared: dict[str, Any] = {k: x for k, x in options.items() if k not in _OF_WHOLE_PICTURES}
        shared["orientation"] = orientation and exported(orientation)
        self.recognizer = deploy.TextRecognizer(
            exported(recognizer), device, None, precision, **shared
        )
        self._chain = Chain(self.detector, self.recognizer)

    @overload
    def predict(self, img: list[Any] | tuple[Any, ...]) -> "list[deploy.TextLines]": ...

    @overload
    def predict(self, img: Picture) -> "deploy.TextLines": ...

    def predict(self, img: Any) -> Any:
        if isinstance(img, list | tuple):
            return [self.predict(each) for each in img]
        return self._lines(self._chain.predict(img))

    def stream(
        self, source: Any, *, on_error: OnError | None = None
    ) -> "Iterator[deploy.TextLines]":
        for found in self._chain.stream(source, on_error=on_error):
            yield self._lines(found)

    def _lines(self, found: "deploy.Detections") -> "deploy.TextLines":
        lines = deploy.TextLines.of(found)
        return lines[lines.confidence >= self.threshold]
