"""A segmenter's mistakes."""

from pathlib import Path

import numpy as np

from deploy.media.pictures import Pixels
from deploy.tasks.base.review import Mistake, Review
from deploy.tasks.segmentation.result import Mask


class MaskReview(Review):
    unit = "pixels"
    rule = "Unlabelled pixels do not count, and are drawn grey."

    def add(self, picture: Path, result: Mask) -> None:
        table = self._metric.confusion(picture, result)
        for label, prediction in np.argwhere(table).tolist():
            self.confusion[label, prediction] += int(table[label, prediction])
        if wrong := (table.sum() - table.trace()) / max(table.sum(), 1):
            self.mistakes.append(Mistake(wrong, f"{wrong:.1%} of the pixels are wrong", picture))

    def drawings(self, picture: Path) -> tuple[Pixels, Pixels]:
        pixels, (labels, is_known) = self.predictor.decode(picture), self._metric.truth(picture)
        greyed = np.where(is_known[..., None], pixels, np.uint8(128))
        truth = Mask(labels * is_known, self.predictor.labels).draw(greyed)
        return truth, self.predictor.predict(pixels).draw(pixels)
