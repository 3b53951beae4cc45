"""Comparing two sets of detections."""

import numpy as np

from deploy.evaluation.verify.tasks import Criteria
from deploy.evaluation.verify.tasks.detection.comparison import BoxComparison
from deploy.evaluation.verify.tasks.detection.reference import BoxReference
from deploy.geometry.matching import best_likeness
from deploy.tasks.detection.result import Detections


def _agreement(ours: Detections, theirs: Detections) -> tuple[float, float]:
    """A box counts by its squared score, so that the many faint ones do not drown the rest."""
    weights = np.concatenate([ours.confidence, theirs.confidence]).astype(float) ** 2
    likeness = np.concatenate([best_likeness(ours, theirs), best_likeness(theirs, ours)])
    return float(likeness @ weights), float(weights.sum())


CRITERIA = Criteria(BoxComparison, _agreement, most_disagreement=0.12, reference=BoxReference)
