"""Accuracy against labels, by the task's own metric."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from deploy.errors import ConfigError
from deploy.evaluation.metrics.base import Accuracy, Metric
from deploy.evaluation.quality import quality_of
from deploy.evaluation.report.review import Review
from deploy.support.progress import progress
from deploy.tasks.base.predictor import Predictor
from deploy.tasks.base.result import names_of


def metric_for(predictor: Predictor[Any], images: Path, annotations: Path | None) -> Metric:
    if (metric := quality_of(predictor.task).metric) is None:
        raise ConfigError(f"this {predictor.task} model has no accuracy to measure against labels")
    classes = predictor.card.readout and predictor.card.readout.classes
    return metric(images, annotations, predictor.labels or names_of([], np.arange(classes or 0)))


def review_for(predictor: Predictor[Any], metric: Metric) -> Review:
    if (review := quality_of(predictor.task).review) is None:
        raise ConfigError(f"there is no report for a {predictor.task} model")
    return review(metric, predictor)


def evaluate(predictor: Predictor[Any], metric: Metric, review: Review | None = None) -> Accuracy:
    """A review is filled on the way."""

    def results() -> Iterator[Any]:
        for picture, result in zip(metric.pictures, metric.answers(predictor), strict=True):
            if review:
                review.add(picture, result)
            yield result

    return metric.score(progress(results(), len(metric.pictures), "Evaluating"))
