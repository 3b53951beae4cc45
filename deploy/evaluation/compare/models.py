"""Run two models on the same pictures, and judge the new one."""

import logging
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from deploy.errors import ModelError
from deploy.evaluation.compare.significance import FALSE_ALARMS, MetricChange, change_of
from deploy.evaluation.evaluate import classes_of, metric_for
from deploy.evaluation.labels.matching import plain_name
from deploy.evaluation.metrics.base import Metric
from deploy.evaluation.verify.tasks import criteria_of
from deploy.media.sources import pictures_in
from deploy.support.progress import progress
from deploy.tasks.base.predictor import Predictor, runner_of
from deploy.tasks.base.result import shortened

log = logging.getLogger(__name__)


@dataclass
class ModelChange:
    pictures: list[Path]
    agreements: np.ndarray  # for each picture: how much agrees, and out of how much
    metrics: dict[str, MetricChange] = field(default_factory=dict)

    @property
    def agreement(self) -> float:
        agreed, total = self.agreements.sum(0)
        return round(float(agreed / total), 9) if total else 1.0

    def most_different(self, count: int) -> list[tuple[Path, float]]:
        """With how far the models agree on each."""
        agreed, total = self.agreements.T
        rows = np.argsort(agreed - total, kind="stable")[:count]
        return [
            (self.pictures[i], agreed[i] / total[i]) for i in rows if total[i] - agreed[i] > 1e-6
        ]

    def verdict(self, max_loss: float | None) -> tuple[bool, str]:
        """Whether the new model passes, and why."""
        if not self.metrics:
            words = f"The models agree by {self.agreement:.4f}"
            if max_loss is None:
                return True, f"{words}. Only labels can tell which is better: give --annotations."
            is_near = 1 - self.agreement <= max_loss + 1e-9
            return is_near, f"{words}, which is {'within' if is_near else 'beyond'} --max-loss."
        changes = {name: each.overall.change or 0 for name, each in self.metrics.items()}
        if max_loss is not None:
            worst = min(changes, key=changes.__getitem__)
            if -changes[worst] > max_loss:
                return False, f"WORSE: {worst} falls by {-changes[worst]:.4f}, beyond --max-loss."
            return True, f"No loss beyond --max-loss: {worst} changes by {changes[worst]:+.4f}."
        for name, each in self.metrics.items():
            if each.p_worse <= FALSE_ALARMS / len(self.metrics):
                return False, f"WORSE: {name} falls by {-changes[name]:.4f}, beyond chance."
        name, first = next(iter(self.metrics.items()))
        if first.overall.interval and first.overall.interval[0] > 0 and first.p_worse > 0.975:
            return True, f"Better: {name} rises by {changes[name]:.4f}, beyond chance."
        return True, f"Not shown to differ: {name} changes by {changes[name]:+.4f}, within chance."


def compare(
    old: Predictor[Any], new: Predictor[Any], images: Path, annotations: Path | None
) -> ModelChange:
    if old.task != new.task:
        raise ModelError(f"the old model is for {old.task}, and the new one for {new.task}")
    has_classes = old.card.readout and old.card.readout.thresholds != "none"
    labels, class_ids = _shared_classes(*(classes_of(x) if has_classes else [] for x in (old, new)))
    metric = metric_for(old, images, annotations, labels) if annotations else _Unlabelled(images)
    renumbered = (_renumbered(result, class_ids, labels) for result in metric.answers(new))
    answers = zip(metric.pictures, metric.answers(old), renumbered, strict=True)
    agreements, outcomes = [], []
    for picture, before, after in progress(answers, len(metric.pictures), "Comparing"):
        agreements.append(_agreement(old, before, after))
        outcomes.append([metric.outcome(picture, x) for x in (before, after) if annotations])
    change = ModelChange(metric.pictures, np.array(agreements, float))
    if annotations:
        first, second = map(metric.total, zip(*outcomes, strict=True))
        change.metrics = {
            name: change_of(by_picture(), second.by_picture[name](), len(metric.pictures))
            for name, by_picture in first.by_picture.items()
            if name in second.by_picture
        }
    return change


class _Unlabelled(Metric):
    def __init__(self, images: Path) -> None:
        self.pictures = pictures_in(images)


def _shared_classes(old: list[str], new: list[str]) -> tuple[list[str], np.ndarray]:
    """The old labels and then the added ones, and the place among those of each new class."""
    free: dict[str, deque[int]] = defaultdict(deque)
    for place, label in enumerate(old):
        free[plain_name(label)].append(place)
    labels, places = list(old), []
    for label in new:
        same = free[plain_name(label)]
        places.append(same.popleft() if same else len(labels))
        labels += [label] * (places[-1] == len(labels))
    if len(labels) == len(old) + len(new) > 0:
        raise ModelError(
            f"the models have no class name in common: the old one has {_listed(old)}, and the "
            f"new one {_listed(new)}. Export one of them with --labels."
        )
    if lacking := [old[place] for places_left in free.values() for place in places_left]:
        log.warning("The new model lacks %s, which counts against it.", _listed(lacking))
    if added := labels[len(old) :]:
        log.warning("The new model adds %s.", _listed(added))
    return labels, np.array(places, np.int64)


def _listed(names: list[str]) -> str:
    return shortened(list(map(repr, names))) or "none"


def _renumbered(result: Any, class_ids: np.ndarray, labels: list[str]) -> Any:
    if np.array_equal(class_ids, np.arange(len(class_ids))):
        return result
    result = copy(result)
    if hasattr(result, "class_id"):
        result.class_id = class_ids[result.class_id]
    else:
        result.mask, result.labels = class_ids.astype(np.int32)[result.mask], labels
    return result


def _agreement(predictor: Predictor[Any], old: Any, new: Any) -> tuple[float, float]:
    if not runner_of(predictor).has_scores and list(_shapes(old)) != list(_shapes(new)):
        raise ModelError(f"the models' results cannot be compared: {old!r} and {new!r}")
    return criteria_of(predictor.task).agreement(new, old)


def _shapes(result: Any) -> Iterator[tuple[str, Iterable[int]]]:
    return ((name, np.shape(array)) for name, array in result.arrays(0).items())
