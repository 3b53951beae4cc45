"""A classifier's mistakes."""

from pathlib import Path
from typing import Any

from deploy.card.readouts import ClassificationReadout
from deploy.evaluation.report.error_analysis import ErrorAnalysis, Mistake
from deploy.media.drawing_style import draw_legend
from deploy.media.pictures.decoding import Pixels
from deploy.tasks.base.predictor import Predictor, runner_of
from deploy.tasks.classification import Classes

_FAINTEST = 0.01  # so that a thousand classes do not keep a thousand scores for each picture


class ClassAnalysis(ErrorAnalysis):
    unit = "pictures"
    rule = "The counts are of the top class. A curve is of its class's score against all others."

    def __init__(self, metric: Any, predictor: Predictor[Any]) -> None:
        super().__init__(metric, predictor)
        readout = predictor.card.readout
        assert isinstance(readout, ClassificationReadout)
        if readout.fallback_class is not None:
            self.takes_thresholds_by_class = False
            # Of two classes, the threshold is for the second, whichever the config names.
            self.fallback_class = 0 if readout.classes == 2 else readout.fallback_class

    def add(self, picture: Path, result: Classes) -> None:
        label, top = self._metric.class_of(picture), int(result.class_id[0])
        self.confusion[label, top] += 1
        kept = result[result.confidence >= _FAINTEST]
        if self.fallback_class is not None:
            tested = result if len(result) == 2 else result[:1]
            kept = tested[tested.class_id != self.fallback_class]
        self._note_scores(picture, kept.class_id, kept.confidence, kept.class_id == label)
        if top != label:
            lead = result.confidence[0] - result.confidence[result.class_id == label].sum()
            words = f"{self.name(label)} taken for {self.name(top)}, at {result.confidence[0]:.2f}"
            by_class = dict.fromkeys((label, top), float(lead))
            self.mistakes.append(Mistake(float(lead), words, picture, by_class))

    def drawings(self, picture: Path) -> tuple[Pixels, Pixels]:
        pixels, label = runner_of(self.predictor).decode(picture), self._metric.class_of(picture)
        ground_truth = draw_legend(pixels.copy(), [(label, self.name(label), "")])
        return ground_truth, self.predictor.predict(pixels, 0).draw(pixels)


ANALYSIS = ClassAnalysis
