"""Which classes a user wants, and how sure each must be."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deploy.errors import ConfigError

ClassName = str | int
Threshold = float | Mapping[Any, float]  # one for all, or by class
OTHERS = "*"  # among thresholds by class, the key for those that have none


@dataclass(frozen=True)
class Vocabulary:
    """A model's classes."""

    labels: Sequence[str]
    count: int | None = None  # where there are no labels to tell

    @staticmethod
    def joined(parts: Iterable["Vocabulary | None"]) -> "Vocabulary | None":
        """For the results of several models together. The ids are the first one's."""
        first, *others = parts
        if first is None or all(other == first for other in others):
            return first
        known = [each for each in (first, *others) if each]
        labels = [x for each in known[1:] for x in each.labels if x not in first.labels]
        count = max(len(each.labels) or each.count or 0 for each in known)
        own = first.labels or list(map(str, range(count)))
        return Vocabulary([*own, *dict.fromkeys(labels)])

    def ids_of(self, name: ClassName) -> list[int]:
        """Several classes may share a name. A number is an id, unless a label is spelled so."""
        if ids := [i for i, label in enumerate(self.labels) if label == name]:
            return ids
        count = len(self.labels) or self.count
        if isinstance(name, Integral) or (isinstance(name, str) and name.isdecimal()):
            if int(name) >= 0 and (count is None or int(name) < count):
                return [int(name)]
            raise ConfigError(f"the model has no class {name}: its ids are below {count}")
        raise ConfigError(f"the model has no class named {name!r}. {self._advice(str(name))}")

    def word_for(self, class_id: int) -> str:
        """Its name, or its number where the name would stand for other classes too."""
        name = self.labels[class_id] if class_id < len(self.labels) else OTHERS
        return str(class_id) if name == OTHERS or self.labels.count(name) > 1 else name

    def _advice(self, name: str) -> str:
        if not self.labels:
            return "It has no labels: give a class's number, or export it with --labels."
        folded = {label.casefold(): label for label in self.labels}
        (nearest,) = get_close_matches(name.casefold(), folded, 1, 0)
        return f"The nearest is {folded[nearest]!r}; `deploy inspect` lists them all."


@dataclass(frozen=True)
class Selection:
    threshold: float  # of the classes that have none of their own
    by_class: Mapping[int, float] = field(default_factory=dict)
    classes: tuple[int, ...] | None = None  # None: all

    def changed(
        self,
        vocabulary: Vocabulary,
        threshold: Threshold | None = None,
        classes: Iterable[ClassName] | ClassName | None = None,
    ) -> "Selection":
        """A number replaces all thresholds, and a mapping those that it names or leaves to "*"."""
        chosen = self
        if classes is not None:
            names = classes if isinstance(classes, Iterable) else [classes]
            ids = [
                i
                for x in ([names] if isinstance(names, str) else names)
                for i in vocabulary.ids_of(x)
            ]
            if not ids:
                raise ConfigError("classes is empty. Name some, or leave it out for all.")
            chosen = replace(chosen, classes=tuple(ids))
        if isinstance(threshold, Mapping):
            named = {name: checked_threshold(least) for name, least in threshold.items()}
            kept = {} if OTHERS in named else chosen.by_class
            others = named.pop(OTHERS, chosen.threshold)
            own = {i: least for name, least in named.items() for i in vocabulary.ids_of(name)}
            return Selection(others, {**kept, **own}, chosen.classes)
        return (
            chosen
            if threshold is None
            else Selection(checked_threshold(threshold), {}, chosen.classes)
        )

    @property
    def is_plain(self) -> bool:
        return not self.by_class and self.classes is None

    @property
    def floor(self) -> float:
        """Nothing that scores less is wanted."""
        if self.classes:
            return min(self.by_class.get(i, self.threshold) for i in self.classes)
        return min([self.threshold, *self.by_class.values()])

    def in_words(self, vocabulary: Vocabulary) -> dict[str, float]:
        """Its thresholds, as `changed` takes them."""
        own = {vocabulary.word_for(i): least for i, least in self.by_class.items()}
        return own | {OTHERS: self.threshold}

    def passes(self, class_id: np.ndarray, confidence: np.ndarray) -> NDArray[np.bool_]:
        least = np.full(len(class_id), self.threshold, np.float32)
        for i, own in self.by_class.items():
            least[class_id == i] = own
        is_sure = confidence >= least
        return is_sure & np.isin(class_id, self.classes) if self.classes else is_sure


def thresholds_from(words: Iterable[str]) -> Threshold | None:
    """Each is `T` or `NAME=T`, as typed after a flag or in a URL."""
    named: dict[str, float] = {}
    for word in words:
        name, mark, number = word.rpartition("=")
        try:
            named[name.strip() if mark else OTHERS] = checked_threshold(float(number))
        except ValueError:
            raise ConfigError(
                f"threshold must be a number from 0 to 1, or NAME=NUMBER, not {word!r}"
            ) from None
    return named[OTHERS] if named.keys() == {OTHERS} else named or None


def classes_from(words: Iterable[str], labels: Sequence[str]) -> list[str] | None:
    """Each holds names between commas, unless it is a label that has commas of its own."""
    parts = (part for word in words for part in ([word] if word in labels else word.split(",")))
    return [part.strip() for part in parts if part.strip()] or None


def checked_threshold(threshold: object) -> float:
    if not isinstance(threshold, Real) or not 0 <= float(threshold) <= 1:
        raise ConfigError(f"threshold must be a number from 0 to 1, not {threshold!r}")
    return float(threshold)
