import numpy as np
from deploy.tasks.brightness import Brightness

from deploy.evaluation.quality import Quality
from deploy.evaluation.verify.comparison import Comparison
from deploy.evaluation.verify.trial import Trial


class LevelComparison(Comparison):
    kind = Brightness

    def values(self, answer):
        return np.array([answer.level])


class LevelTrial(Trial):
    comparison = LevelComparison


def _agreement(ours, theirs):
    return 1 - abs(ours.level - theirs.level) / 100, 1


QUALITY = Quality(LevelTrial, _agreement, most_disagreement=0.01, metric=None)
