"""A segmenter's mistakes."""

from pathlib import Path

import numpy as np

from deploy.evaluation.report.error_analysis import ErrorAnalysis, Mistake
from deploy.media.pictures.decoding import Pixels
from deploy.tasks.base.predictor import runner_of
from deploy.tasks.segmentation import Mask


class MaskAnalysis(ErrorAnalysis):
    unit = "pixels"
    rule = "Unlabelled pixels do not count, and are drawn grey."

    def add(self, picture: Path, result: Mask) -> None:
        table = self._metric.confusion(picture, result)
        for label, prediction in np.argwhere(table).tolist():
            self.confusion[label, prediction] += int(table[label, prediction])
        if wrong := (table.sum() - table.trace()) / max(table.sum(), 1):
            shares = (table.sum(0) + table.sum(1) - 2 * table.diagonal()) / table.sum()
            by_class = {i: share for i, share in enumerate(shares.tolist()) if share}
            words = f"{wrong:.1%} of the pixels are wrong"
            self.mistakes.append(Mistake(wrong, words, picture, by_class))

    def drawings(self, picture: Path) -> tuple[Pixels, Pixels]:
        pixels = runner_of(self.predictor).decode(picture)
        labels, is_known = self._metric.ground_truth(picture)
        greyed = np.where(is_known[..., None], pixels, np.uint8(128))
        ground_truth = Mask(labels * is_known, self.predictor.labels).draw(greyed)
        return ground_truth, self.predictor.predict(pixels).draw(pixels)


ANALYSIS = MaskAnalysis
