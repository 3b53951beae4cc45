"""From a line's pixels to its text, by CTC. Each line runs alone, so no neighbour changes it."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from deploy.backend.model_file import ModelFile
from deploy.backend.stages.base import Tensors
from deploy.card.readouts import TextRecognitionReadout
from deploy.errors import ConfigError
from deploy.geometry import polygons
from deploy.geometry.placement import Placement
from deploy.geometry.text_lines import straightened
from deploy.media.pictures.decoding import Decoded, Pixels, decode
from deploy.support import cores
from deploy.support.extras import require
from deploy.support.files import PathLike
from deploy.tasks.base.predictor import Options, Precision, Predictor, runner_of
from deploy.tasks.base.runner import Runner
from deploy.tasks.classification import Classes, Classifier
from deploy.tasks.text_recognition.result import Text

if TYPE_CHECKING:
    from typing_extensions import Unpack

_SURE_OF_V2 = 0.9  # PaddleOCR 2 turns a line only above this
# A line that would be squeezed by more is read in pieces, which are so many times as wide as high.
_MOST_SQUEEZE, _PIECE, _OVERLAP = 1.25, 32, 6
_LEAST_LEGIBLE_HEIGHT = 8
_ARABIC_LETTERS, _MANY_SCRIPTS = 28, 2000  # entries of a dictionary


class TextRecognitionRunner(Runner[Text]):
    task = "text_recognition"
    gives_text = True
    _readout: TextRecognitionReadout
    orientation: Runner[Classes] | None = None

    def _compile(self, file: ModelFile) -> None:
        # A dictionary of many scripts is not reordered by PaddleOCR either.
        letters = sum("\u0621" <= x <= "\u064a" for x in self.labels)
        self._is_arabic = letters >= _ARABIC_LETTERS and len(self.labels) < _MANY_SCRIPTS
        if self._is_arabic:
            require("bidi", "arabic")
        super()._compile(file)

    def _for_throughput(self, may_compile: bool) -> Runner[Text] | None:
        """Two cores share a line so well that a second network would only cost 200 MB."""
        return super()._for_throughput(may_compile and cores.usable() > 2)

    def crops_of(self, picture: Pixels, found: Any) -> list[Pixels]:
        outlines = polygons.upright(found.xyxy) if found.corners is None else found.corners
        return [straightened(picture, corners) for corners in outlines.reshape(-1, 4, 2)]

    def _predict(self, pictures: list[Decoded], threshold: float) -> list[Text]:
        lines = [self._upright(decode(picture)) for picture in pictures]
        if not any(map(self._is_too_long, lines)):
            return super()._predict(list(lines), threshold)
        return [
            self._in_pieces(x) if self._is_too_long(x) else self._predict_alone(x) for x in lines
        ]

    def _predict_alone(self, line: Pixels) -> Text:
        return super()._predict([line], 0)[0]

    def _upright(self, line: Pixels) -> Pixels:
        if not (classifier := self.orientation):
            return line
        found = classifier.predict(line, classifier.selection(0))
        is_v2 = bool(classifier.card.preprocess and classifier.card.preprocess.height)
        if found.confidence[found.class_id == 1][0] <= (_SURE_OF_V2 if is_v2 else 0.5):
            return line
        # PaddleOCR 3 turns it about a point half a pixel off its middle.
        turned = line[::-1, ::-1]
        return turned.copy() if is_v2 else np.pad(turned[:-1, :-1], ((1, 0), (1, 0), (0, 0)))

    def _is_too_long(self, line: Pixels) -> bool:
        (height, width), steps = line.shape[:2], self._steps
        if not (steps.height and steps.longest) or steps.size or height < _LEAST_LEGIBLE_HEIGHT:
            return False
        return width / height * steps.height > _MOST_SQUEEZE * steps.longest

    def _in_pieces(self, line: Pixels) -> Text:
        """They overlap, and meet where both see a gap between two characters."""
        height, width = line.shape[:2]
        piece = _PIECE * height
        count = math.ceil((width - piece) / ((_PIECE - _OVERLAP) * height)) + 1
        rows = np.empty((0, 3))  # a step's place along the line, its class and its probability
        for left in np.linspace(0, width - piece, count).round().astype(int).tolist():
            steps = self._predict_alone(line[:, left : left + piece])._steps
            assert steps
            places = left + (np.arange(len(steps[0])) + 0.5) * piece / len(steps[0])
            new = np.column_stack([places, *steps])
            seam = _seam(rows, new) if len(rows) else 0
            rows = np.vstack([rows[rows[:, 0] < seam], new[new[:, 0] >= seam]])
        return self._decoded(rows[:, 1].astype(int), rows[:, 2])

    def _read(self, tensors: Tensors, index: int, placement: Placement, threshold: float) -> Text:
        scores = tensors[self._readout.tensors[0]][index]
        best = scores.argmax(1)
        probability = scores[np.arange(len(best)), best]
        if self._readout.values == "logits":
            probability = 1 / np.exp(scores - probability[:, None]).sum(1)
        return self._decoded(best, probability)

    def _decoded(self, best: np.ndarray, probability: np.ndarray) -> Text:
        """A run of one class is one character, and class 0 is none."""
        kept = (np.diff(best, prepend=0) != 0) & (best != 0)
        text = "".join(self.labels[i] for i in best[kept].tolist())
        if self._is_arabic:  # the network reads from the left
            text = require("bidi", "arabic").get_display(text)
        confidence = float(probability[kept].mean()) if kept.any() else 0.0
        return Text(text, confidence, _steps=(best, probability))


def _seam(left: np.ndarray, right: np.ndarray) -> float:
    """In the middle of their overlap, the place that is furthest from any character of either."""
    start, end = right[0, 0], left[-1, 0]
    places = np.linspace(start + (end - start) / 3, end - (end - start) / 3, 32)
    characters = np.concatenate([x[x[:, 1] != 0, 0] for x in (left[-len(right) :], right)])
    return float(places[np.abs(places[:, None] - characters).min(1, initial=np.inf).argmax()])


class TextRecognizer(Predictor[Text], runner=TextRecognitionRunner):
    """Gives the text of a picture that is one line.

    `orientation` is a classifier that tells whether a line is upside down.
    """

    _runner: TextRecognitionRunner

    def __init__(
        self,
        path: PathLike | ModelFile,
        device: str = "AUTO",
        threshold: None = None,
        precision: Precision | None = None,
        *,
        orientation: PathLike | None = None,
        **options: "Unpack[Options]",
    ) -> None:
        if threshold is not None:
            raise ConfigError("a recogniser gives every line's text. Leave out the threshold.")
        super().__init__(path, device, threshold, precision, **options)
        if orientation is not None:
            # It is too small to gain from more threads, which the recogniser's other lines need.
            classifier = Classifier(orientation, "CPU", threads=1, tune=options.get("tune", True))
            if (classes := runner_of(classifier).vocabulary.count) != 2:
                raise ConfigError(
                    f"an orientation model has 2 classes, 0° and 180°. {orientation} has {classes}."
                )
            self._runner.orientation = runner_of(classifier)
