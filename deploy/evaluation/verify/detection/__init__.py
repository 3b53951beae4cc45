"""How boxes are judged."""

import numpy as np

from deploy.evaluation.metrics.detection import BoxMetric
from deploy.evaluation.quality import Quality
from deploy.evaluation.report.detection import BoxReview
from deploy.evaluation.verify.detection.trial import BoxTrial
from deploy.geometry.matching import best_likeness
from deploy.tasks.detection.result import Detections


def _agreement(ours: Detections, theirs: Detections) -> tuple[float, float]:
    """A box counts by its squared score, so that the many faint ones do not drown the rest."""
    weights = np.concatenate([ours.confidence, theirs.confidence]).astype(float) ** 2
    likeness = np.concatenate([best_likeness(ours, theirs), best_likeness(theirs, ours)])
    return float(likeness @ weights), float(weights.sum())


QUALITY = Quality(BoxTrial, _agreement, most_disagreement=0.12, metric=BoxMetric, review=BoxReview)
