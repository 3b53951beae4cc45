"""Comparing two readings of a line, and the scores that they were decoded from."""

from deploy.evaluation.verify.comparison import AgreementStats, Comparison, CountStatistic
from deploy.evaluation.verify.reference import ScoresReference
from deploy.evaluation.verify.tasks import Criteria
from deploy.geometry.matching import edit_distance
from deploy.tasks.text_recognition import Text

_TEXTS = CountStatistic("texts agree")


class TextComparison(Comparison):
    kind = Text

    def error(self, answer: Text) -> float:
        is_same = answer.text == self.theirs.text
        return abs(answer.confidence - self.theirs.confidence) if is_same else 1.0

    def count(self, answer: Text, stats: AgreementStats) -> None:
        stats.add(_TEXTS, answer.text == self.theirs.text, 1)


def _agreement(ours: Text, theirs: Text) -> tuple[float, float]:
    characters = max(len(ours.text), len(theirs.text))
    return characters - edit_distance(ours.text, theirs.text), characters


CRITERIA = Criteria(TextComparison, _agreement, most_disagreement=0.01, reference=ScoresReference)
