"""How boxes are judged."""

import numpy as np

from deploy.geometry.matching import best_likeness
from deploy.tasks.base.quality import Quality
from deploy.tasks.detection.metric import BoxMetric
from deploy.tasks.detection.result import Detections
from deploy.tasks.detection.review import BoxReview
from deploy.tasks.detection.trial import BoxTrial


def _agreement(ours: Detections, theirs: Detections) -> tuple[float, float]:
    """A box counts by its squared score, so that the many faint ones do not drown the rest."""
    weights = np.concatenate([ours.confidence, theirs.confidence]).astype(float) ** 2
    likeness = np.concatenate([best_likeness(ours, theirs), best_likeness(theirs, ours)])
    return float(likeness @ weights), float(weights.sum())


QUALITY = Quality(BoxTrial, _agreement, most_disagreement=0.12, metric=BoxMetric, review=BoxReview)
