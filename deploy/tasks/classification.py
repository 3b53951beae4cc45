"""Classification: `Classifier`, and the `Classes` that it gives."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from deploy.backend.model_file import ModelFile
from deploy.backend.stages.base import Tensors
from deploy.card.readouts import ClassificationReadout
from deploy.card.selection import Selection, Threshold
from deploy.errors import ConfigError
from deploy.geometry.placement import Placement
from deploy.media.pictures.decoding import Decoded, Picture, Pixels
from deploy.support.files import PathLike
from deploy.tasks.base.predictor import FromRunner, Options, Precision, Predictor
from deploy.tasks.base.result import Listed, Record, names_of, rounded, shortened
from deploy.tasks.base.runner import Runner, sigmoid, softmax

if TYPE_CHECKING:
    from typing_extensions import Unpack


@dataclass(eq=False, repr=False)
class Classes(Listed):
    """Parallel arrays, best first. Index it as you would one of them."""

    class_id: NDArray[np.int64]
    confidence: NDArray[np.float32]
    names: list[str]

    _columns = ("label", "class_id", "score")

    def _summary(self) -> str:
        pairs = zip(self.names, self.confidence.tolist(), strict=True)
        return shortened([f"{name} {score:.2f}" for name, score in pairs]) or "no class"

    def to_list(self) -> list[Record]:
        rows = zip(self.names, self.class_id.tolist(), rounded(self.confidence, 6), strict=True)
        return [{"label": name, "class_id": i, "score": score} for name, i, score in rows]

    def caption(self) -> str:
        return f"({self.names[0]})" if self.names else ""

    def draw(self, img: Picture) -> Pixels:
        from deploy.media.drawing_style import draw_legend

        best = [
            (row["class_id"], row["label"], f"{row['score']:.2f}") for row in self[:5].to_list()
        ]
        return draw_legend(self._pixels(img).copy(), best)


class ClassificationRunner(Runner[Classes]):
    task = "classification"
    has_scores = True
    _readout: ClassificationReadout
    top_k: int | None = None

    @property
    def _usual_threshold(self) -> float:
        return 0.0

    def _results(self, pictures: list[Decoded], selection: Selection) -> list[Classes]:
        if self._readout.fallback_class is not None and selection.by_class:
            raise ConfigError("this model decides on one class by one threshold. Give a number.")
        return super()._results(pictures, selection)

    def _selected(self, result: Classes, selection: Selection) -> Classes:
        if self._readout.fallback_class is not None:  # the class that it decides on may score less
            selection = Selection(0, classes=selection.classes)
        result = super()._selected(result, selection)
        return result[: self.top_k] if self.top_k else result

    def _read(
        self, tensors: Tensors, index: int, placement: Placement, threshold: float
    ) -> Classes:
        scores = tensors[self._readout.tensors[0]][index].ravel()
        if self._readout.values == "logits":
            scores = softmax(scores)
        elif self._readout.values == "independent_logits":
            scores = sigmoid(scores)
        if threshold and self._readout.fallback_class is not None:
            best, confidence = _decided(scores, threshold, self._readout.fallback_class)
        else:
            best = np.argsort(-scores, kind="stable")
            best = best[scores[best] >= threshold]
            confidence = scores[best]
        return Classes(best, confidence, names_of(self.labels, best))


class Classifier(Predictor[Classes], runner=ClassificationRunner):
    """Gives every class with its probability, unless `threshold` or `top_k` cuts the list.

    A model whose config decides by a threshold gives that one class; `threshold=0` gives them all.
    """

    top_k = FromRunner[int | None]()

    def __init__(
        self,
        path: PathLike | ModelFile,
        device: str = "AUTO",
        threshold: Threshold | None = None,
        precision: Precision | None = None,
        *,
        top_k: int | None = None,
        **options: "Unpack[Options]",
    ) -> None:
        if top_k is not None and top_k < 1:
            raise ConfigError(f"top_k must be at least 1, not {top_k}")
        super().__init__(path, device, threshold, precision, **options)
        self.top_k = top_k


def _decided(scores: np.ndarray, threshold: float, fallback: int) -> tuple[np.ndarray, np.ndarray]:
    """PaddleClas's ThreshOutput: of two classes it tests the second, and of more, the best."""
    if len(scores) == 2:
        is_present = scores[1] >= threshold
        return np.array([int(is_present)]), scores[1:].copy() if is_present else 1 - scores[1:]
    best = np.array([scores.argmax() if scores.max() > threshold else fallback])
    return best, scores[best]
