import numpy as np
from deploy.tasks.brightness import Brightness

from deploy.evaluation.verify.comparison import Comparison
from deploy.evaluation.verify.tasks import Criteria


class LevelComparison(Comparison):
    kind = Brightness

    def values(self, answer):
        return np.array([answer.level])


def _agreement(ours, theirs):
    return 1 - abs(ours.level - theirs.level) / 100, 1


CRITERIA = Criteria(LevelComparison, _agreement, most_disagreement=0.01)
